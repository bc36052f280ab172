//! Cargo's build script: packs `prelude/` and its pinned dependency into the one file that the addon embeds.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

const REQUIREMENTS: &str = "prelude/requirements.txt";
const CHECKPOINT_TARGET: &str = "x86_64-unknown-linux-gnu";

fn main() -> io::Result<()> {
    #[cfg(feature = "binding")]
    napi_build::setup();
    println!("cargo::rerun-if-changed=prelude");
    println!("cargo::rerun-if-changed=src/checkpoint");

    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    let mut files = Vec::new();
    collect(Path::new("prelude"), "", &mut files)?;

    let vendor = fetch_dependencies(&out.join("vendor"))?;
    files.push(("vendor/cloudpickle.py".into(), vendor.join("cloudpickle/cloudpickle.py")));
    for entry in fs::read_dir(&vendor)? {
        let licence = entry?.path().join("licenses/LICENSE");
        if licence.exists() {
            files.push(("vendor/cloudpickle.LICENSE".into(), licence));
        }
    }

    if env::var("TARGET").is_ok_and(|target| target == CHECKPOINT_TARGET) {
        files.push(("checkpoint.hex".into(), build_checkpoint_library(&out)?));
    }

    // So that the same files always give the same bundle.
    files.sort();
    let mut bundle = Vec::new();
    for (name, path) in files {
        bundle.extend([name.as_bytes(), b"\0", &fs::read(path)?, b"\0"].concat());
    }
    fs::write(out.join("prelude.bundle"), bundle)
}

fn collect(folder: &Path, prefix: &str, files: &mut Vec<(String, PathBuf)>) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let name = format!("{prefix}{}", entry.file_name().display());
        if entry.file_type()?.is_dir() {
            collect(&entry.path(), &format!("{name}/"), files)?;
        } else if name.ends_with(".py") {
            files.push((name, entry.path()));
        }
    }
    Ok(())
}

/// Compiles the library that a kernel loads to copy itself. It is stored as hexadecimal, since a NUL ends a file here.
fn build_checkpoint_library(out: &Path) -> io::Result<PathBuf> {
    let (library, text) = (out.join("checkpoint.so"), out.join("checkpoint.hex"));
    let mut rustc = Command::new(env::var_os("RUSTC").expect("cargo sets RUSTC"));
    rustc.args("--edition=2024 --crate-type=cdylib --crate-name=checkpoint --cfg=standalone".split(' '));
    rustc.args("-Cpanic=abort -Copt-level=s -Clto -Cstrip=symbols src/checkpoint/lib.rs".split(' '));
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    rustc.args(["--target", CHECKPOINT_TARGET, "-o"]).arg(&library);
    assert!(succeeds(&mut rustc), "Cannot compile src/checkpoint");
    fs::write(&text, fs::read(library)?.iter().map(|byte| format!("{byte:02x}")).collect::<String>())?;
    Ok(text)
}

/// pip checks the hash, and knows the builder's own index and certificates.
fn fetch_dependencies(target: &Path) -> io::Result<PathBuf> {
    let wanted = fs::read(REQUIREMENTS)?;
    let stamp = target.join("requirements.txt");
    if fs::read(&stamp).is_ok_and(|fetched| fetched == wanted) {
        return Ok(target.into());
    }
    if target.exists() {
        fs::remove_dir_all(target)?;
    }
    let install = |python: &Path| {
        let flags = "-m pip install --quiet --require-hashes --no-deps --no-compile --only-binary=:all:".split(' ');
        succeeds(Command::new(python).args(flags).args(["-r", REQUIREMENTS, "--target"]).arg(target))
    };
    // Some distributions leave pip out of their Python, but put it into a virtual environment.
    let venv = target.with_file_name("venv");
    let python = if cfg!(windows) { "python" } else { "python3" };
    let fetched = install(Path::new(python))
        || (succeeds(Command::new(python).args(["-m", "venv"]).arg(&venv)) && install(&venv.join("bin/python")));
    assert!(fetched, "Cannot fetch {REQUIREMENTS}\n\nhint: the build needs `{python}` on PATH, with pip or venv");
    fs::write(stamp, wanted)?;
    Ok(target.into())
}

fn succeeds(command: &mut Command) -> bool {
    command.status().is_ok_and(|status| status.success())
}
