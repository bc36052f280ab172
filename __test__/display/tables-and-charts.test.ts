import { afterAll, expect } from "vitest";
import {
  createProvisioner,
  displaysOf,
  evaluate,
  hasFile,
  makeTempDir,
  removeDir,
  run,
  test,
  writeFile,
} from "../support/index.js";

// The imports are the slow part, so the tests share a kernel.
const folder = makeTempDir();
const browser = writeFile(folder, "browser", `#!/bin/sh\ntouch "${folder}/opened"\n`, 0o755);
const shared = createProvisioner(folder, { env: { BROWSER: browser } });

afterAll(async () => {
  await shared.dispose();
  removeDir(folder);
});

const frame = (library: string, columns: number) =>
  `import ${library}\nframe = ${library}.DataFrame({f'column_{n}': ['some text'] * 3 for n in range(${columns})})`;
/** How many columns the first line that names any has. */
const columnsIn = (text = "") => text.match(/.*column_.*/)?.[0].match(/column_\d+/g)?.length;

test.for(["pandas", "polars"])("%s shows and prints 40 columns on one line", async (library) => {
  const cell = await run(shared, `${frame(library, 40)}\nprint(frame)\ndisplay(frame)\nframe.head()`);
  const texts = [cell.stdout, displaysOf(cell)[0]?.["text/plain"], cell.result];
  expect(texts.map(columnsIn)).toEqual([40, 40, 40]);
  expect(columnsIn(await evaluate(shared, `${frame(library, 300)}\nframe`))).toBe(40);
  expect(await evaluate(shared, "import os\n[name for name in os.environ if 'POLARS_FMT' in name]")).toBe("[]");
});

test.for([
  ["pandas", "pandas.set_option('display.max_columns', 20)", 20],
  ["pandas", "pandas.set_option('display.width', 80)", 6],
  ["polars", "polars.Config.set_tbl_cols(8)", 8],
] as const)(
  "a setting of %s, %s, wins and survives a resume",
  async ([library, setting, columns], { provision, dir }) => {
    const options = { snapshotDir: `${dir}/state` };
    const first = provision(options);
    expect(columnsIn(await evaluate(first, `${frame(library, 30)}\n${setting}\nframe`))).toBe(columns);
    await first.dispose();
    expect(columnsIn(await evaluate(provision(options), "frame"))).toBe(columns);
  },
);

test("a rich table is its text", async () => {
  const cell = await run(shared, "from rich.table import Table\nt = Table('city')\nt.add_row('Oslo')\ndisplay(t)\nt");
  expect([displaysOf(cell)[0]?.["text/plain"], cell.result]).toEqual(
    Array(2).fill(expect.stringMatching(/city.*│ Oslo/s)),
  );
});

const PLOTLY = "import plotly.express as px, plotly.io\nchart = px.line(x=[1, 2], y=[2, 4], title='Sales')";
const ALTAIR =
  "import altair as alt\nchart = alt.Chart(alt.Data(values=[{'a': 1}]), title='Sales').mark_bar().encode(x='a:Q')";

test.for([
  ["chart.show()", PLOTLY, "kaleido"],
  ["chart.show(renderer='browser')", PLOTLY, "kaleido"],
  ["plotly.io.show(chart.to_dict())", PLOTLY, "kaleido"],
  ["chart", PLOTLY, "kaleido"],
  ["chart.show()", ALTAIR, "vl-convert-python"],
  [
    "with alt.renderers.enable('browser'): (chart | chart).properties(title='Sales').show()",
    ALTAIR,
    "vl-convert-python",
  ],
  ["chart", ALTAIR, "vl-convert-python"],
] as const)("%s gives the chart's spec, and says how to get an image (%#)", async ([code, setup, renderer]) => {
  const { outputs } = await run(shared, `${setup}\n${code}`);
  const bundles = outputs.flatMap((output) => ("data" in output ? [output.data] : []));
  expect(bundles.map((bundle) => bundle["text/plain"])).toEqual([
    expect.stringMatching(`'Sales': no image .*%pip install ${renderer}`),
  ]);
  const spec = Object.entries(bundles[0] ?? {}).find(([mime]) => mime.endsWith("+json"));
  expect(JSON.stringify(spec)).toContain("Sales");
  expect(hasFile(folder, "opened")).toBe(false);
});

test("an Altair chart that is not valid says why", async () => {
  expect(await evaluate(shared, `${ALTAIR}\nchart.encode(y='missing')`)).toMatch(/cannot be shown.*missing/);
});
