//! Works out a sandbox's mounts, and wraps a command in bubblewrap. The functions that build it block on the file
//! system.
//!
//! Invariant: nothing that a cell can write is run or trusted outside of a sandbox. That goes for the interpreter, for
//! programs on PATH, for bytecode and for links. What can still fail: a flaw in Linux or bubblewrap, and whatever the
//! user later does with the files that cells wrote.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::installation;
use super::mounts::{Access, Mounts};
use crate::error::{Code, Error, Hints, Problem};
use crate::log::OrWarn;
use crate::sys::{self, Command};
use crate::types::Variables;

/// What a sandboxed kernel inherits, unless `inheritEnv` says otherwise.
pub const HARMLESS_VARIABLES: [&str; 8] = ["PATH", "LANG", "LC_ALL", "LC_CTYPE", "TZ", "TERM", "USER", "LOGNAME"];
const SYSTEM: [&str; 10] = [
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/etc",
    "/nix/store",
    "/sys/devices/system/cpu",
    "/var/cache/fontconfig",
];
const PYTHON_FOLDERS: [&str; 4] = ["PYTHONPATH", "PYTHONHOME", "PYTHONUSERBASE", "PYTHONPYCACHEPREFIX"];
pub(super) const ISOLATION: [&str; 4] = ["--unshare-all", "--unshare-user", "--cap-drop", "ALL"];
pub const REMEDY: Hints =
    &["install bubblewrap (`apt install bubblewrap`, `dnf install bubblewrap`)", "leave {sandbox} off"];

/// The `sandbox` option. Its paths are absolute.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct SandboxOptions {
    pub write: Vec<PathBuf>,
    pub read: Vec<PathBuf>,
    pub hide: Vec<PathBuf>,
    /// Files that the host would trust if they appeared. Where cells could make them, they are made empty, and hidden.
    pub reserve: Vec<PathBuf>,
    pub network: bool,
    /// The folder that cells find at their working directory, if it is a copy of the one that is really there.
    pub cwd_source: Option<PathBuf>,
    /// The size of each folder that is in memory.
    pub tmp_bytes: Option<u64>,
    /// The default of that, which is dropped if bubblewrap is too old to apply it.
    pub usual_tmp_bytes: Option<u64>,
}

/// A sandbox whose writable folders are known, but whose interpreter is not yet.
pub struct SandboxBuilder {
    pub(super) bubblewrap: PathBuf,
    pub(super) cwd: PathBuf,
    home: Option<PathBuf>,
    network: bool,
    pub(super) mounts: Mounts,
    hidden: Vec<PathBuf>,
    reserved: Vec<PathBuf>,
}

/// A finished sandbox, which can wrap any number of commands.
pub struct Sandbox {
    builder: SandboxBuilder,
    /// The folder of the prelude's bytecode. Cells can read it, and cannot write to it.
    pub bytecode: PathBuf,
}

impl SandboxBuilder {
    /// Finds bubblewrap, and refuses paths that are missing or that cells could redirect.
    pub fn new(options: &SandboxOptions, cwd: &Path, host: &Variables) -> Result<Self, Error> {
        if !sys::HAS_NAMESPACES {
            let hints: Hints = if sys::HAS_LAUNCHERS {
                &["use a {launcher} such as `docker()`"]
            } else {
                &["run the host inside WSL"]
            };
            return Err(refuse("bubblewrap needs Linux".into(), hints));
        }
        let mut mounts = Mounts::default();
        mounts.add(cwd, Access::Write);
        options.cwd_source.iter().for_each(|source| mounts.substitute(source, cwd));
        let wanted = (options.write.iter().map(|path| (path, Access::Write, "write")))
            .chain(options.read.iter().map(|path| (path, Access::Read, "read")));
        for (path, access, option) in wanted {
            path.metadata().map_err(|error| {
                let cause = format!("`{}` in `sandbox.{option}` cannot be found: {error}", path.display());
                refuse(cause, &["create it", "take it out"])
            })?;
            mounts.add(path, access);
        }
        // Check links only now that all writable folders are known.
        let named = [&options.write, &options.read, &options.hide, &options.reserve].into_iter().flatten();
        named
            .chain(&options.cwd_source)
            .map(PathBuf::as_path)
            .chain([cwd])
            .try_for_each(|path| check_links(&mounts, path))?;
        SYSTEM.iter().for_each(|folder| mounts.add(folder.as_ref(), Access::Read));
        if options.network {
            mounts.add("/etc/resolv.conf".as_ref(), Access::Read);
        }
        let home = host.get("HOME").and_then(|home| fs::canonicalize(home).ok());
        let hidden = options.hide.iter().cloned().chain(system_secrets(options, cwd)).collect();
        let bubblewrap = find_bubblewrap(&mounts, host)?;
        mounts.tmp_bytes = options.tmp_bytes.or(options.usual_tmp_bytes);
        if mounts.tmp_bytes.take_if(|_| !can_size_folders(&bubblewrap)).is_some() && options.tmp_bytes.is_some() {
            let hints = &["install a later bubblewrap", "leave {limits.tmpBytes} out"];
            return Err(refuse("bounding its folders needs bubblewrap 0.7 or later".into(), hints));
        }
        let (network, reserved) = (options.network, options.reserve.clone());
        Ok(Self { bubblewrap, cwd: cwd.into(), home, network, mounts, hidden, reserved })
    }

    /// Whether cells can change what `path` is or leads to.
    pub fn cells_can_write(&self, path: &Path) -> bool {
        self.mounts.cells_can_write(path)
    }

    /// Removes the folders that cells can write to from the search paths in `variables`, for a program that runs
    /// outside the sandbox.
    pub fn trusted_variables(&self, variables: &Variables) -> Variables {
        let trusted = |(name, value): (&String, &String)| {
            if !(name == "PATH" || is_for_loader(name) || PYTHON_FOLDERS.contains(&name.as_str())) {
                return Some((name.clone(), value.clone()));
            }
            let kept: Vec<_> = value.split(':').filter(|part| !self.cells_can_write(part.as_ref())).collect();
            (!kept.is_empty()).then(|| (name.clone(), kept.join(":")))
        };
        variables.iter().filter_map(trusted).collect()
    }

    /// Lets cells read `path`, unless it is a link that cells may have pointed elsewhere.
    pub fn show(&mut self, path: &Path) {
        if !self.cells_can_write(path) {
            self.mounts.add(path, Access::Read);
        }
    }

    /// Lets cells read the folders that the interpreter needs.
    pub fn show_interpreter(&mut self, python: &Path) {
        let folders = installation::folders_of(python, self.home.as_deref());
        folders.iter().for_each(|folder| self.mounts.add(folder, Access::Read));
    }

    /// Completes the sandbox for `python`. It creates `folders` now, since nothing can be mounted once the sandbox is
    /// running.
    pub fn finish(mut self, python: &Path, cache: &Path, folders: OwnFolders) -> Result<Sandbox, Error> {
        let OwnFolders { private, shown, writable } = folders;
        let mut ours = private.iter().chain(&shown).map(PathBuf::as_path).chain([cache]);
        ours.try_for_each(|path| check_links(&self.mounts, path))?;
        for folder in private.iter().chain(&shown) {
            sys::create_private_folder(folder).map_err(|error| {
                refuse(format!("cannot create `{}`: {error}", folder.display()), &["check that folder"])
            })?;
        }
        // It is safe to go on if these fail: a cell has the same rights as we do, so it cannot create them either.
        sys::create_private_folder(cache).or_warn("create the cache folder");
        for file in self.reserved.iter().filter(|file| self.cells_can_write(file) && !file.exists()) {
            sys::create_private_file(file).or_warn("reserve a file that cells must not create");
        }

        self.show_interpreter(python);
        let cells_can_write_python = self.cells_can_write(python);
        let sockets = if self.network { Vec::new() } else { sys::bound_sockets() };
        for path in [&self.hidden, &self.reserved, &private, &sockets, &vec![cache.into()]].into_iter().flatten() {
            self.mounts.add(path, Access::Hidden);
        }
        // Show the interpreter again, in case it is inside a hidden folder. Not if cells can change it: they could
        // point it at a hidden folder to reveal that.
        if !cells_can_write_python {
            self.show_interpreter(python);
        }
        shown.iter().for_each(|folder| self.mounts.add(folder, Access::Read));
        writable.iter().for_each(|folder| self.mounts.add(folder, Access::Write));
        let bytecode = self.compile_prelude(python, cache);
        self.mounts.add(&bytecode, Access::Read);
        Ok(Sandbox { builder: self, bytecode })
    }
}

/// The folders that we keep for a kernel, by what its cells may do there.
#[derive(Default)]
pub struct OwnFolders {
    /// Hidden from cells, except for the parts that are in `shown` or `writable`.
    pub private: Vec<PathBuf>,
    pub shown: Vec<PathBuf>,
    pub writable: Vec<PathBuf>,
}

fn refuse(cause: String, hints: Hints) -> Error {
    Error::Start(problem(cause, hints))
}

fn problem(cause: String, hints: Hints) -> Problem {
    Problem::new(Code::SandboxFailed, format!("Cannot start the sandbox: {cause}"), hints)
}

/// The paths to hide in `/etc`: ssh's settings, and all that not every user can read, unless the options name them.
fn system_secrets(options: &SandboxOptions, cwd: &Path) -> Vec<PathBuf> {
    let Ok(etc) = fs::canonicalize("/etc") else { return Vec::new() };
    let named = options.read.iter().chain(&options.write).map(PathBuf::as_path).chain([cwd]);
    let asked_for: Vec<_> = named.flat_map(fs::canonicalize).filter(|path| !etc.starts_with(path)).collect();
    let secrets = sys::restricted_files(&etc).into_iter().chain([etc.join("ssh")]);
    secrets.filter(|secret| !asked_for.iter().any(|path| secret.starts_with(path))).collect()
}

/// Finds the first `bwrap` on PATH that cells cannot replace.
fn find_bubblewrap(mounts: &Mounts, host: &Variables) -> Result<PathBuf, Error> {
    let mut passed_over = None;
    for program in which::which_in_all("bwrap", host.get("PATH"), "/").into_iter().flatten() {
        if !mounts.cells_can_write(&program) {
            return Ok(program);
        }
        passed_over.get_or_insert(program);
    }
    let Some(program) = passed_over else {
        return Err(refuse("bubblewrap (`bwrap`) was not found on PATH".into(), REMEDY));
    };
    let outermost = program.ancestors().take_while(|above| mounts.cells_can_write(above)).last().unwrap_or(&program);
    let cause =
        format!("cells could change `{}`, and so replace bubblewrap at `{}`", outermost.display(), program.display());
    Err(refuse(cause, &["give the kernel a folder of its own as {cwd}, and name only such folders in {sandbox.write}"]))
}

fn can_size_folders(bubblewrap: &Path) -> bool {
    let help = std::process::Command::new(bubblewrap).arg("--help").env_clear().output();
    help.is_ok_and(|help| memchr::memmem::find(&help.stdout, b"--size").is_some())
}

/// Refuses a path that goes through a link which cells can change. A cell could use it to choose what the next sandbox
/// mounts, or where the host writes.
fn check_links(mounts: &Mounts, path: &Path) -> Result<(), Error> {
    mounts.writable_link(path).map_or(Ok(()), |link| {
        let cause = format!("the way to `{}` is through a link that cells can change", path.display());
        let problem = problem(cause, &["name the place that it should lead to"]);
        Err(Error::Start(problem.with_first_hint(format!("remove `{}`", link.display()))))
    })
}

/// Whether the dynamic loader reads this variable. Set for bubblewrap itself, it could load a cell's library outside
/// the sandbox.
fn is_for_loader(name: &str) -> bool {
    name.starts_with("LD_") || name == "GCONV_PATH"
}

impl Sandbox {
    /// Whether cells share the host's network.
    pub fn has_network(&self) -> bool {
        self.builder.network
    }

    /// Returns a command that runs `command` inside the sandbox.
    pub fn wrap(&self, command: Command) -> Command {
        let SandboxBuilder { bubblewrap, cwd, network, mounts, .. } = &self.builder;
        let mut words: Vec<OsString> = Vec::new();
        // As process 1, the supervisor cannot be stopped or killed from inside, and when it exits Linux kills all the
        // others.
        words.extend(
            ISOLATION.into_iter().chain(["--as-pid-1"]).chain(network.then_some("--share-net")).map(Into::into),
        );
        words.extend(mounts.arguments());
        let (for_loader, others): (Variables, _) =
            command.environment.into_iter().partition(|(name, _)| is_for_loader(name));
        words.extend(for_loader.into_iter().flat_map(|(name, value)| ["--setenv".into(), name.into(), value.into()]));
        words.extend(["--chdir".into(), cwd.into(), "--".into(), command.program.into()]);
        words.extend(command.arguments);
        Command { program: bubblewrap.clone(), arguments: words, environment: others, cwd: command.cwd }
    }
}
