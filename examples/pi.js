// pi -e examples/pi.js "Which is the first prime above a million?"
import { createPythonExtension } from "ipython-provisioner/pi";

export default createPythonExtension({ timeoutMs: 120_000 });
