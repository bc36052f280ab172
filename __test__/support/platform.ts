export const IS_WINDOWS = process.platform === "win32";
/** `npm run test:windows` leaves this variable of Wine's in place. */
export const IS_WINE = IS_WINDOWS && "WINELOADER" in process.env;

// What cannot be tested on a system, each as the arguments of a test's `skip` or of `skipIf`.
export type Skip = readonly [boolean, string];
const onWindows = (reason: string): Skip => [IS_WINDOWS, `Windows: ${reason}`];
const underWine = (reason: string): Skip => [IS_WINE, `Wine: ${reason}`];

export const NO_FORK = onWindows("there is no fork");
export const NO_FROZEN_COPIES = onWindows("there are no frozen copies");
export const NO_SIGNALS = onWindows("a process cannot be sent a signal, or be stopped");
export const NO_SUPERVISOR_PROCESS = onWindows("the supervisor is a thread of the host");
export const NO_CHANNEL_DESCRIPTORS = onWindows("the channels to the host have no descriptors");
export const NO_SCRIPT_PROGRAMS = onWindows("a shell script cannot stand in for a program");
export const NO_POSIX_SHELL = onWindows("the command needs a POSIX shell");
export const NO_RESOURCE_LIMITS = onWindows("there is no ulimit or setrlimit");
export const NO_FILE_MODES = onWindows("files have access lists, and no mode bits");
export const NO_POSIX_MODULE = onWindows("Python lacks that module or function");
export const NO_SPECIAL_FILES = onWindows("there is no /dev or /proc, no FIFO and no Unix socket in Python");
export const NO_REMOVAL_IN_USE = onWindows("a file or folder that is in use cannot be removed");
export const NO_LAUNCHERS = onWindows("launchers are refused");
export const NO_SYMLINKS = onWindows("a symbolic link needs special rights, and Wine makes none");
export const NO_JOB_LIMITS = underWine("a job's memory limit is accepted and ignored");
export const NO_FAST_PIPES = underWine("each use of a pipe is a request to its server, and so many would take minutes");
export const NO_CERTIFICATES = underWine("it does not have this machine's certificates");
export const NO_KILL_AT_BIRTH = underWine("its server can crash when a process is killed while it starts");
export const NO_JUNCTIONS = underWine("it makes no junction, and so no spare is handed over");
