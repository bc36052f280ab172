// Many cells on one kernel. What would grow with each is compared while the kernel lives, since its end frees it all.
import { IpythonKernelProvisioner } from "ipython-provisioner";
import { KINDS, TOOLS } from "./cell-kinds.js";
import { execute, watch } from "./promises.js";
import { fault, tally } from "./report.js";
import { descriptorsOf, growth, hostMemory, memoryLeaks, residentOf, surplus, threadsOf } from "./resources.js";

const LONGEST_QUEUE = 4;
const KERNEL_TOLERANCE_MB = 4;
/** The bytes of the one thing that is meant to grow: the cells' source, which is kept for tracebacks. */
const SOURCE_BYTES = `
def weigh(sources):
    tables = sources.by_filename, sources.filename_of_request
    parts = tables, tables[0], tables[0].values(), tables[1]
    return sum(-(-sys.getsizeof(each) // 16) * 16 for part in parts for each in part)
weigh(sys.modules["_ipython_provisioner.core.sources"])`;

export async function cells(random, { count }) {
  const python = new IpythonKernelProvisioner(process.cwd(), { tools: TOOLS, bootstrapCode: "import sys\ntotal = 0" });
  const { pid } = await watch("the start", () => python.ensure());
  const model = { total: 0 };
  let sent = 0;

  const send = (kind) => {
    const what = `cell ${++sent} (${kind})`;
    tally(kind);
    const checked = KINDS[kind].run((code, options) => execute(what, python, code, options), sent, model);
    return checked.catch((error) => fault(what, error));
  };
  const sendUntil = async (last) => {
    while (sent < last) {
      const length = Math.min(1 + random.below(LONGEST_QUEUE), last - sent);
      await Promise.all(Array.from({ length }, () => send(random.weighted(KINDS))));
    }
  };
  const measure = async () => ({
    host: await hostMemory(),
    source: Number((await execute("the weighing", python, SOURCE_BYTES)).result) / 1e6,
    kernel: residentOf(pid),
    held: [...descriptorsOf(pid), ...threadsOf(pid)],
  });

  // Each kind has modules that the kernel loads on first use.
  for (const kind of Object.keys(KINDS)) await send(kind);
  await sendUntil(count / 10);
  const before = await measure();
  await sendUntil(count);
  const after = await measure();

  const leaks = [...memoryLeaks(before.host, after.host), ...surplus(before.held, after.held)];
  const unexplained = after.kernel - before.kernel - (after.source - before.source);
  if (!(unexplained <= KERNEL_TOLERANCE_MB)) leaks.push("the kernel's memory");
  const [host, kernel] = [growth(before.host.resident, after.host.resident), growth(before.kernel, after.kernel)];
  const source = growth(before.source, after.source);
  const figures = `from cell ${count / 10} to ${count}: host ${host}, kernel ${kernel}, of which source ${source}`;
  if (leaks.length > 0) fault(`something grows ${figures}`, ...leaks);
  else console.log(figures);
  await watch("the disposal", () => python.dispose());
}
