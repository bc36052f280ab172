//! Gives advice when bubblewrap fails to start. Its own message seldom names the cause.

use std::path::Path;

use crate::error::Hints;

/// Docker, Podman and Kubernetes each leave one of these.
const CONTAINER_MARKS: [&str; 3] = ["/.dockerenv", "/run/.containerenv", "/var/run/secrets/kubernetes.io"];
const APPARMOR_SWITCH: &str = "/proc/sys/kernel/apparmor_restrict_unprivileged_userns";

/// What may stand in bubblewrap's way.
#[derive(Clone, Copy, Default)]
struct Machine {
    is_container: bool,
    apparmor_restricts: bool,
}

#[derive(Debug, PartialEq)]
enum Cause {
    Interpreter,
    Path,
    AppArmor,
    Container,
    NoNamespaces,
}

/// `words` is the line that bubblewrap printed.
pub fn hint_for_bubblewrap(words: &str) -> Hints {
    let machine = Machine {
        is_container: CONTAINER_MARKS.iter().any(|mark| Path::new(mark).exists()),
        apparmor_restricts: std::fs::read(APPARMOR_SWITCH).is_ok_and(|value| value.starts_with(b"1")),
    };
    match cause(words.trim_start_matches("bwrap: "), machine) {
        Cause::Interpreter => {
            &["add the folders that this interpreter needs to {sandbox.read}", "set {python} to the real program"]
        }
        Cause::Path => &["check that this user can reach that path", "keep it out of {cwd} and {sandbox}"],
        Cause::AppArmor => &[
            "AppArmor keeps bubblewrap from using user namespaces, as it does by default since Ubuntu 24.04: give \
             `bwrap` an AppArmor profile with the rule `userns,`, or lift the rule for all programs with \
             `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`",
            "leave {sandbox} off",
        ],
        Cause::Container => &[
            "this container keeps bubblewrap from using user namespaces or mounting /proc: with Docker, start it with \
             `--security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt \
             systempaths=unconfined`, which weakens the container",
            "leave {sandbox} off",
        ],
        Cause::NoNamespaces => &[
            "bubblewrap needs unprivileged user namespaces: allow them (`sysctl user.max_user_namespaces`, and on \
             Debian `kernel.unprivileged_userns_clone`)",
            "leave {sandbox} off",
        ],
    }
}

fn cause(words: &str, machine: Machine) -> Cause {
    let starts_with = |starts: &[&str]| starts.iter().any(|start| words.starts_with(start));
    if starts_with(&["execvp"]) {
        Cause::Interpreter
    } else if starts_with(&["Can't mount proc"]) {
        // Linux refuses a new /proc where parts of the present one are masked, as container engines do.
        Cause::Container
    } else if starts_with(&["Can't "]) && !starts_with(&["Can't mount", "Can't open /proc", "Can't read /proc"]) {
        Cause::Path
    } else if machine.apparmor_restricts && starts_with(&["setting up uid map", "loopback"]) {
        // AppArmor lets the namespace be created, and refuses the first use of it, also inside a container.
        Cause::AppArmor
    } else if machine.is_container {
        Cause::Container
    } else {
        Cause::NoNamespaces
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cause_follows_from_the_words_and_the_machine() {
        let plain = Machine::default();
        let (ubuntu, docker) = (Machine { apparmor_restricts: true, ..plain }, Machine { is_container: true, ..plain });
        let docker_on_ubuntu = Machine { is_container: true, ..ubuntu };
        for (words, machine, expected) in [
            ("setting up uid map: Permission denied", ubuntu, Cause::AppArmor),
            ("loopback: Failed RTM_NEWADDR: Operation not permitted", ubuntu, Cause::AppArmor),
            ("loopback: Failed RTM_NEWADDR: Operation not permitted", docker_on_ubuntu, Cause::AppArmor),
            ("No permissions to create a new namespace", docker_on_ubuntu, Cause::Container),
            ("Creating new namespace failed: Operation not permitted", docker, Cause::Container),
            ("Failed to make / slave: Permission denied", docker, Cause::Container),
            ("Can't mount proc on /newroot/proc: Operation not permitted", plain, Cause::Container),
            ("No permissions to create a new namespace", plain, Cause::NoNamespaces),
            ("setting up uid map: Permission denied", plain, Cause::NoNamespaces),
            ("Can't chdir to /data: Permission denied", docker_on_ubuntu, Cause::Path),
            ("Can't find source path /data: Permission denied", ubuntu, Cause::Path),
            ("execvp /opt/python: No such file or directory", docker, Cause::Interpreter),
        ] {
            assert_eq!(cause(words, machine), expected, "{words}");
        }
    }
}
