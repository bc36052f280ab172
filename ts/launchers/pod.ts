// The launcher that makes a pod for each start. It takes several runs of kubectl, so it is a shell script.
//
// All that a container's main process writes goes to the pod's log. So the kernel is started by `kubectl exec`, and the
// main process only keeps the pod alive. It exits once the pod's other processes have, or if no kernel starts within
// ten minutes, so a pod that could not be deleted at least stops running.

/** kubectl's flags that say which cluster to ask, and as whom. Every run needs them. */
const GLOBAL_SWITCHES = new Set([
  "--disable-compression",
  "--insecure-skip-tls-verify",
  "--match-server-version",
  "--warnings-as-errors",
]);
const GLOBAL_WITH_VALUE =
  /^(?:-[nsv]|--(?:as|as-group|as-uid|as-user-extra|cache-dir|certificate-authority|client-certificate|client-key|cluster|context|kubeconfig|kuberc|namespace|password|request-timeout|server|tls-server-name|token|user|username|v)(?==|$))/;

function splitFlags(flags: readonly string[]): { global: string[]; ofRun: string[] } {
  const split = { global: [] as string[], ofRun: [] as string[] };
  let awaitsValue = false;
  for (const word of flags) {
    const name: string | undefined = awaitsValue ? undefined : GLOBAL_WITH_VALUE.exec(word)?.[0];
    const isGlobal = awaitsValue || name !== undefined || GLOBAL_SWITCHES.has(word.replace(/=.*/s, ""));
    split[isGlobal ? "global" : "ofRun"].push(word);
    awaitsValue = name === word;
  }
  return split;
}

const quoted = (...words: string[]): string => words.map((word) => `'${word.replaceAll("'", "'\\''")}'`).join(" ");

/** The pod's main process. As process 1 it must reap orphans, or their zombies would keep it running. */
const KEEP_ALIVE_IN_PYTHON = `import os, signal, time
signal.signal(signal.SIGCHLD, signal.SIG_IGN)
left = 600
while left:
    time.sleep(1)
    left = 2 if sum(map(str.isdigit, os.listdir("/proc"))) > 1 else left - 1`;
/** The same, for when only the far side's shell can find Python. An image need not have both. */
const KEEP_ALIVE_IN_SHELL = `left=600
while [ $left -gt 0 ] && sleep 1; do
  set -- /proc/[0-9]*
  if [ $# -gt 1 ]; then left=2; else left=$((left - 1)); fi
done`;

/** The phase, and then whatever keeps the pod from running. */
const STATUS = [
  "{.status.phase} {.status.message}",
  '{.status.conditions[?(@.reason=="Unschedulable")].message}',
  ...["initContainerStatuses", "containerStatuses"].map((list) => `{.status.${list}[*].state.*['reason','message']}`),
].join(" ");

/**
 * `flags` are those of `kubectl run`. The script exits with 125 if there is no pod to run in, as `docker run` would.
 */
export function inNewPod(name: string, flags: readonly string[]): string[] {
  const { global, ofRun } = splitFlags(flags);
  const script = `pod=${quoted(name)} job=
exec 3<&0 </dev/null
call() { kubectl ${quoted(...global)} "$@"; }

create() {
  last=
  for word; do
    shift
    before=$last last=$word
    if [ "$before" = -Ic ]; then word=${quoted(KEEP_ALIVE_IN_PYTHON)}; fi
    set -- "$@" "$word"
  done
  if [ "$before" != -Ic ]; then set -- sh -c ${quoted(KEEP_ALIVE_IN_SHELL)}; fi
  call run "$pod" --restart=Never ${quoted(...ofRun)} --command -- "$@" >/dev/null
}

wait_until_running() {
  told= failures=0
  while :; do
    if ! status=$(call get pod "$pod" --output=${quoted(`jsonpath=${STATUS}`)}); then
      failures=$((failures + 6))
    elif [ "$status" != "$told" ]; then
      echo "pod $pod: $status" >&2
      told=$status
    fi
    case $status in
      Running*) return ;;
      *StartError*"not found"* | *StartError*"no such file"* | *ContainerCannotRun*"not found"*) exit 127 ;;
      Failed* | Succeeded* | *InvalidImageName* | *ErrImageNeverPull*) exit 125 ;;
      *ImagePull*"not found"* | *ImagePull*"manifest unknown"* | *ImagePull*denied* | *ImagePull*[Uu]nauthorized*) exit 125 ;;
      # These may pass, as when a registry is busy.
      *ImagePull* | *CreateContainer*Error*) failures=$((failures + 1)) ;;
    esac
    [ $failures -lt 30 ] || exit 125
    # This fails once the host is gone.
    echo || exit 125
    sleep 1
  done
}

remove() {
  trap '' HUP INT TERM PIPE
  exec 3<&- >/dev/null
  if [ "\${job:-0}" -gt 1 ]; then kill "$job"; fi
  # A kuberc file can make kubectl ask first.
  echo y | call delete pod "$pod" --ignore-not-found --wait=false --grace-period=1
}

trap remove EXIT
trap 'exit 125' HUP INT TERM PIPE
create "$@" || exit 125
wait_until_running
# In the background, since a shell puts off its traps while a command runs in the foreground.
kubectl ${quoted(...global)} exec "$pod" --stdin --quiet -- "$@" <&3 3<&- &
job=$!
wait "$job"
code=$? job=
exit "$code"`;
  return ["sh", "-c", script, "kubectl"];
}
