//! Hands the embedded prelude to an interpreter, which needs no file of ours on its disk.

use std::path::Path;
use std::sync::LazyLock;

use serde::Serialize;

/// Names and contents, each followed by a NUL. The first is `__init__.py`.
const FILES: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/prelude.bundle"));

/// The exit code of an interpreter that is too old. It writes its version to stderr, after this mark.
pub const TOO_OLD: i32 = 86;
pub const VERSION_MARK: &str = "This is Python ";

#[derive(Clone, Copy, Serialize)]
pub struct Settings<'a> {
    /// Where the prelude keeps its bytecode.
    #[serde(skip)]
    pub cache: &'a Path,
    /// The folder that the warden removes if the host dies.
    pub scratch: &'a Path,
    /// What the kernel and its descendants may use together.
    #[serde(rename = "memoryBytes", skip_serializing_if = "Option::is_none")]
    pub memory_bytes: Option<u64>,
    /// Whether to keep away from the Unix sockets of processes outside.
    #[serde(rename = "isOffline", skip_serializing_if = "std::ops::Not::not")]
    pub is_offline: bool,
    /// The options that only the prelude reads.
    #[serde(flatten)]
    pub helpers: &'a serde_json::Map<String, serde_json::Value>,
    /// The JSON that describes the host's tools. It is not parsed until a cell uses one.
    #[serde(skip)]
    pub tools: &'a str,
}

pub fn bundle(settings: &Settings<'_>) -> Vec<u8> {
    let json = serde_json::to_vec(settings).expect("settings came from JSON");
    let cache = settings.cache.as_os_str().as_encoded_bytes();
    [FILES, b"cache\0", cache, b"\0tools\0", settings.tools.as_bytes(), b"\0settings\0", &json].concat()
}

/// The program for `python -c`, which reads the bundle from that descriptor. Any Python since 2.7 can parse it.
pub fn loader(descriptor: i32, bundle_bytes: impl std::fmt::Display, before_reading: &str) -> String {
    format!(
        "'ipython-provisioner';import sys;\
         sys.version_info<(3,10) and (sys.stderr.write('{VERSION_MARK}%s\\n'%sys.version.split()[0]),sys.exit({TOO_OLD}));\
         sys.path[:]=filter(None,sys.path);{before_reading}\
         files=open({descriptor},'rb',closefd=False).read({bundle_bytes}).split(b'\\0');\
         scope={{}};eval(compile(files[1],'<ipython-provisioner>/__init__.py','exec'),scope);scope['boot'](files)"
    )
}

/// The program and the stdin of an interpreter that only fills `cache` with bytecode.
pub fn compiler(cache: &Path) -> (String, Vec<u8>) {
    let bundle = [FILES, b"cache\0", cache.as_os_str().as_encoded_bytes(), b"\0compile\0"].concat();
    (loader(0, bundle.len(), ""), bundle)
}

pub fn prelude_hash() -> blake3::Hash {
    static HASH: LazyLock<blake3::Hash> = LazyLock::new(|| blake3::hash(FILES));
    *HASH
}
