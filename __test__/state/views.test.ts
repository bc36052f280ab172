// Arrays that share memory, and pandas objects that must not.
import { describeRoundTrips, EVERY_WAY, type Row } from "./round-trip.js";
import { py } from "./support.js";

const ROWS: Row[] = [
  [
    "views of an array",
    py`
      import numpy as np
      whole = np.arange(100_000); evens = whole[::2]; parts = {"head": whole[:50_000], "back": whole[::-1]}
      locked = whole[5:].view("u1"); locked.flags.writeable = False; raw = memoryview(whole)[1:3]
    `,
    py`
      whole[6] = -1; evens[1] = -2
      assert (evens[3], parts["head"][6], parts["back"][-7], whole[2], locked[8], raw[1]) == (-1, -1, -1, -2, 255, -2)
      assert not locked.flags.writeable
    `,
  ],
  [
    "views of an array that has no name",
    py`
      import numpy as np, types
      net = types.SimpleNamespace(weights=np.zeros((4, 6), order="F")); layer = net.weights[1:, 2]
      matrix = np.arange(12).reshape(3, 4); matrix_rows = list(matrix); flipped = matrix.T
    `,
    py`
      layer += 1; matrix_rows[1][2] = -1
      assert net.weights[:, 2].tolist() == [0, 1, 1, 1] and matrix[1, 2] == flipped[2, 1] == -1
    `,
  ],
  [
    "views that overlap, of a base that nothing holds",
    py`
      import numpy as np
      before, after = (lambda base: (base[10:60], base[50:90]))(np.arange(100.0))
      column, column_top = (lambda base: (base[:, 3], base[:5, 3]))(np.arange(10_000).reshape(100, 100))
    `,
    py`
      before[-1] = column_top[1] = -1
      assert after[:11].tolist() == [*range(50, 59), -1, 60] and column[:3].tolist() == [3, -1, 203] and column[-1] == 9903
    `,
  ],
  [
    "views of dates, of objects and of a bytearray",
    py`
      import numpy as np
      days = np.arange("2020-01", "2020-02", dtype="M8[D]"); mondays = days[5::7]
      board = np.full((2, 2), None); board_row = board[1]; board[0, 0] = {"row": board[0]}
      pixels = bytearray(8); channel = np.frombuffer(pixels, "u1")[1::2]
      series = np.arange(9); windows = np.lib.stride_tricks.sliding_window_view(series, 3)
    `,
    py`
      mondays[0] = "1999-01-01"; board_row[1] = board[0, 1] = "x"; channel[1] = 7; series[2] = -1
      assert str(days[5]) == "1999-01-01" and board[1, 1] == board[0, 0]["row"][1] == "x" and pixels[3] == 7
      assert windows[:3].tolist() == [[0, 1, -1], [1, -1, 3], [-1, 3, 4]]
    `,
  ],
  [
    "an array of a subclass, with its attributes",
    py`
      import numpy as np
      class Measured(np.ndarray): pass
      lengths = np.arange(3.0).view(Measured); lengths.unit = "m"
      source = np.arange(3.0); widths = source[1:].view(Measured); widths.unit = "cm"
    `,
    py`
      source[1] = 9
      assert (lengths.unit, lengths.tolist(), widths.unit, widths.tolist()) == ("m", [0, 1, 2], "cm", [9, 2])
    `,
  ],
  [
    "masked arrays and their views",
    py`
      import numpy as np
      grid = np.arange(120_000.0).reshape(300, 400); ocean = np.ma.masked_less(grid, 2, copy=False); north = ocean[:100]
      depth = np.ma.array(np.arange(4.0), mask=[0, 1, 0, 0], fill_value=-9, hard_mask=True); deep = depth[1:]
      clear = np.ma.array([1, 2]); labels = np.ma.array(["a", None], mask=[0, 1]); last_label = labels[1:]
    `,
    py`
      grid[0, 5] = -1; north[1, 0] = np.ma.masked; depth[1] = depth[3] = 7; last_label[0] = "b"
      assert north[0, 5] == ocean[0, 5] == -1 and ocean[1, 0] is np.ma.masked and ocean.count() == 120_000 - 3
      assert deep.filled().tolist() == [-9, 2, 7] and clear.mask is np.ma.nomask and labels.tolist() == ["a", "b"]
    `,
  ],
  [
    "read-only arrays with gaps, of dates and of objects",
    py`
      import numpy as np
      sealed = [np.arange(6, dtype=">i4")[::2], np.array(["2020"], "M8[D]"), np.array([None])]
      for array in sealed: array.flags.writeable = False
    `,
    "assert (sealed[0].tolist(), sealed[0].dtype) == ([0, 2, 4], '>i4') and not any(array.flags.writeable for array in sealed)",
  ],
  [
    "a frame with an attribute that a cell set",
    'import pandas as pd\nsurvey = pd.DataFrame({"n": [1]}); survey.source = "post"',
    'assert survey.source == "post" and list(survey) == ["n"]',
  ],
  [
    "pandas objects that copy on write, which stay apart",
    py`
      import numpy as np, pandas as pd
      if pd.__version__ < "3": pd.options.mode.copy_on_write = True
      origin = pd.DataFrame({"x": np.arange(4.0), "n": pd.array([1, 2, 3, 4], "Int64"), "t": pd.date_range("2020", periods=4), "c": pd.Categorical([*"abab"]), "s": [*"abab"]})
      pristine = origin.copy()
      derived = [origin[:], origin.copy(deep=False), origin.reset_index(drop=True), origin.rename(columns=str), origin.assign()]
      one_column = origin["x"]; same_column = one_column.copy(deep=False); by_x = origin.set_index("x"); by_t = origin.set_index("t")
    `,
    py`
      origin.iloc[0] = origin.iloc[1]; one_column.iloc[2] = -1
      for each in derived: pd.testing.assert_frame_equal(each, pristine)
      assert (one_column[0], same_column[2], origin.x[2], by_x.index[0], by_t.index[0].day) == (0, 2, 2, 0, 1)
    `,
  ],
];

describeRoundTrips("", ROWS, EVERY_WAY);
