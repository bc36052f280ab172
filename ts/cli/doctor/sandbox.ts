import type { Finding } from "./finding.js";
import { attempt } from "./program.js";

/** Having bubblewrap proves little: containers and some distributions forbid the namespaces that it needs. */
export function checkSandbox(): Finding {
  if (process.platform !== "linux") {
    return { verdict: "warning", text: "bubblewrap needs Linux", hint: "to confine cells, use a Linux container" };
  }
  const version = attempt("bwrap", ["--version"]);
  if (version.outcome === "missing") {
    return {
      verdict: "warning",
      text: "there is no `bwrap` on PATH",
      hint: "install the system package `bubblewrap`. Cells run without it, unconfined",
    };
  }
  const confined = ["--unshare-all", "--die-with-parent", "--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev"];
  const trial = attempt("bwrap", [...confined, "/bin/sh", "-c", ":"]);
  if (trial.outcome === "ok") return { verdict: "ok", text: `${version.text}, which can make namespaces` };
  return {
    verdict: "warning",
    text: `bubblewrap cannot make namespaces${trial.outcome === "failed" ? `: ${trial.text}` : ""}`,
    hint:
      "allow unprivileged user namespaces: see the sysctls `user.max_user_namespaces` and " +
      "`kernel.apparmor_restrict_unprivileged_userns`, or in a container, its seccomp profile",
  };
}
