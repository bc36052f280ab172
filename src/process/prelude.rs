//! Packs the prelude (our Python code, embedded in the addon) for an interpreter to read from a descriptor. The
//! interpreter therefore needs no file of ours on its disk.

use std::path::Path;
use std::sync::LazyLock;

use serde::Serialize;

/// The prelude's files: each name and each content is followed by a NUL.
const FILES: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/prelude.bundle"));
/// These two files are sent separately, since they hold the code that imports from [`FILES`].
const BOOT: &[u8] = include_bytes!("../../prelude/boot.py");
const INIT: &[u8] = include_bytes!("../../prelude/__init__.py");

/// The exit code of an interpreter that is too old. It writes its version to stderr, after this mark.
pub const TOO_OLD: i32 = 86;
pub const VERSION_MARK: &str = "This is Python ";

#[derive(Clone, Copy, Serialize)]
pub struct Settings<'a> {
    /// Where the prelude keeps its bytecode.
    #[serde(skip)]
    pub cache: &'a Path,
    /// The folder that the supervisor removes if the host dies.
    pub scratch: &'a Path,
    /// The memory limit for the kernel and its descendants together.
    #[serde(rename = "memoryBytes", skip_serializing_if = "Option::is_none")]
    pub memory_bytes: Option<u64>,
    /// How many descendants the kernel may have.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub processes: Option<u32>,
    /// Whether the kernel blocks its own access to Unix sockets outside of its sandbox.
    #[serde(rename = "isOffline", skip_serializing_if = "std::ops::Not::not")]
    pub is_offline: bool,
    /// The options that only the prelude reads.
    #[serde(flatten)]
    pub helpers: &'a serde_json::Map<String, serde_json::Value>,
    /// The JSON that describes the host's tools. It is not parsed until a cell uses one.
    #[serde(skip)]
    pub tools: &'a str,
}

/// What an interpreter reads first: a head of names and values with NULs between them, and then the files.
pub struct Bundle {
    head: Vec<u8>,
}

impl Bundle {
    fn with_cache(cache: &Path) -> Self {
        let head = [b"boot.py\0", BOOT].concat();
        Self { head }.with("__init__.py", INIT).with("cache", cache.as_os_str().as_encoded_bytes())
    }

    pub fn new(settings: &Settings<'_>) -> Self {
        let json = serde_json::to_vec(settings).expect("settings came from JSON");
        Self::with_cache(settings.cache).with("tools", settings.tools.as_bytes()).with("settings", &json)
    }

    pub fn with(mut self, name: &str, value: &[u8]) -> Self {
        self.head.extend([b"\0", name.as_bytes(), b"\0", value].concat());
        self
    }

    /// The program for `python -c` that reads this bundle from `descriptor` and runs it. `before_reading` is Python
    /// code to run first.
    pub fn loader(&self, descriptor: i32, before_reading: &str) -> String {
        loader(descriptor, self.head.len(), before_reading)
    }

    pub fn parts(&self) -> [&[u8]; 2] {
        [&self.head, FILES]
    }
}

/// Builds the program of [`Bundle::loader`]. Even Python 2.7 can parse it, so an old interpreter reports its version
/// instead of a syntax error.
pub fn loader(descriptor: i32, head_bytes: impl std::fmt::Display, before_reading: &str) -> String {
    let files_bytes = FILES.len();
    format!(
        "'ipython-provisioner';import sys;\
         sys.version_info<(3,10) and (sys.stderr.write('{VERSION_MARK}%s\\n'%sys.version.split()[0]),sys.exit({TOO_OLD}));\
         sys.path[:]=filter(None,sys.path);{before_reading}\
         read=open({descriptor},'rb',closefd=False).read;head=read({head_bytes}).split(b'\\0');scope={{}};\
         eval(compile(head[1],'<ipython-provisioner>/boot.py','exec'),scope);\
         scope['boot'](dict(zip(head[::2],head[1::2])),read({files_bytes}))"
    )
}

/// The program and the stdin of an interpreter that only fills `cache` with bytecode.
pub fn compiler(cache: &Path) -> (String, Vec<u8>) {
    let bundle = Bundle::with_cache(cache).with("compile", b"");
    (bundle.loader(0, ""), bundle.parts().concat())
}

pub fn hash() -> blake3::Hash {
    static HASH: LazyLock<blake3::Hash> = LazyLock::new(|| blake3::hash(FILES));
    *HASH
}
