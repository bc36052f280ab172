//! What to do about a `ModuleNotFoundError`.

use std::fmt;
use std::path::{Path, PathBuf};

/// The modules whose distribution has another name.
const DISTRIBUTIONS: [(&str, &str); 40] = [
    ("Bio", "biopython"),
    ("Crypto", "pycryptodome"),
    ("IPython", "ipython"),
    ("MySQLdb", "mysqlclient"),
    ("OpenGL", "PyOpenGL"),
    ("OpenSSL", "pyOpenSSL"),
    ("PIL", "pillow"),
    ("attr", "attrs"),
    ("bs4", "beautifulsoup4"),
    ("cv2", "opencv-python-headless"),
    ("dateutil", "python-dateutil"),
    ("dns", "dnspython"),
    ("docx", "python-docx"),
    ("dotenv", "python-dotenv"),
    ("faiss", "faiss-cpu"),
    ("fitz", "pymupdf"),
    ("git", "GitPython"),
    ("github", "PyGithub"),
    ("google.genai", "google-genai"),
    ("google.protobuf", "protobuf"),
    ("googleapiclient", "google-api-python-client"),
    ("grpc", "grpcio"),
    ("imblearn", "imbalanced-learn"),
    ("jose", "python-jose"),
    ("jwt", "PyJWT"),
    ("magic", "python-magic"),
    ("mpl_toolkits", "matplotlib"),
    ("odf", "odfpy"),
    ("pdfminer", "pdfminer.six"),
    ("pkg_resources", "'setuptools<81'"),
    ("pptx", "python-pptx"),
    ("psycopg2", "psycopg2-binary"),
    ("pylab", "matplotlib"),
    ("serial", "pyserial"),
    ("skimage", "scikit-image"),
    ("sklearn", "scikit-learn"),
    ("slugify", "python-slugify"),
    ("umap", "umap-learn"),
    ("yaml", "pyyaml"),
    ("zmq", "pyzmq"),
];

/// The standard modules that an interpreter can lack, for its system, its build or its version, and namespaces that no
/// one distribution provides. A package of the same name would be a stranger's.
const NOT_INSTALLABLE: &str = "ConfigParser Queue StringIO Tkinter aifc annotationlib asynchat asyncore audioop azure \
    binhex bz2 cPickle cgi cgitb chunk compression crypt ctypes curses dbm distutils ensurepip google idlelib imghdr imp \
    lib2to3 lzma mailcap msilib msvcrt nis nntplib nt ossaudiodev pipes profiling readline smtpd sndhdr spwd sqlite3 \
    sre_compile sre_constants sre_parse ssl sunau telnetlib test tkinter tomllib turtle turtledemo urllib2 uu venv \
    winreg winsound xdrlib zlib";

/// How many entries of the working directory are searched for a module of the user's.
const MAX_ENTRIES: usize = 500;

pub enum Advice {
    Install {
        distribution: String,
    },
    /// Nothing can be installed from this kernel.
    AskHost {
        distribution: String,
    },
    /// The module is the user's, in this folder under the working directory.
    AddToPath {
        folder: PathBuf,
    },
}

/// `message` is the exception's. It blocks, to look for the module in `cwd` and in the folders directly under it.
pub fn advise(message: &str, cwd: &Path, can_install: bool) -> Option<Advice> {
    let module = message.strip_prefix("No module named '")?.strip_suffix('\'')?;
    let known = DISTRIBUTIONS.iter().find(|(name, _)| *name == module).map(|(_, distribution)| *distribution);
    // With a dot, the package is there and lacks that module. A leading underscore marks a part of another package.
    let is_plain = module.starts_with(|it: char| it.is_ascii_alphabetic())
        && module.chars().all(|it| it.is_ascii_alphanumeric() || it == '_');
    if known.is_none() && (!is_plain || NOT_INSTALLABLE.split(' ').any(|name| name == module)) {
        return None;
    }
    if let Some(folder) = folder_with(module, cwd) {
        return Some(Advice::AddToPath { folder });
    }
    let distribution = known.map_or_else(|| module.replace('_', "-"), String::from);
    Some(if can_install { Advice::Install { distribution } } else { Advice::AskHost { distribution } })
}

fn folder_with(module: &str, cwd: &Path) -> Option<PathBuf> {
    let entries = cwd.read_dir().ok()?.take(MAX_ENTRIES).flatten();
    let inner = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).map(|entry| entry.path());
    // A module inside a package is imported by a longer name, so `tools/yaml.py` is not what `import yaml` wants.
    let mut folders = [cwd.to_owned()].into_iter().chain(inner.filter(|it| !it.join("__init__.py").exists()));
    let files = [format!("{module}.py"), format!("{module}/__init__.py")];
    folders.find(|folder| files.iter().any(|file| folder.join(file).is_file()))
}

impl fmt::Display for Advice {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Install { distribution } => {
                write!(out, "To install it, run `%pip install {distribution}` in a cell.")
            }
            Self::AskHost { distribution } => {
                write!(out, "`%pip` cannot install here: {distribution} has to be added to the kernel's interpreter.")
            }
            Self::AddToPath { folder } => {
                write!(out, "That module is in {}, which is not on `sys.path`.", folder.display())
            }
        }
    }
}
