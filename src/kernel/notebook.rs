//! The cells that have run, as those of a Jupyter notebook. They wait in a file that has no name, and so cannot be left
//! behind.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::PathBuf;

use serde::Serialize;
use serde_json::value::RawValue;

use crate::error::{Code, Error};
use crate::events::CellResult;
use crate::output::{Output, Part, Stream};

const MEMORY_BYTES: usize = 256 << 10;
/// Past this, cells are kept without their outputs.
const OUTPUTS_BYTES: usize = 192 << 20;
/// Well within the longest string that JavaScript engines allow.
const MAX_BYTES: usize = 384 << 20;

const HEAD: &str = r#"{"nbformat":4,"nbformat_minor":5,"metadata":{"language_info":{"name":"python"},
"kernelspec":{"name":"python3","display_name":"Python 3","language":"python"}},"cells":["#;

pub struct Notebook {
    temp_dir: PathBuf,
    cells: u64,
    /// The cells' JSON, with commas between: first what is in the file, then the rest.
    file: Option<File>,
    written: usize,
    unwritten: Vec<u8>,
    lost: Option<Error>,
}

#[derive(Serialize)]
struct Cell<'a> {
    cell_type: &'a str,
    id: String,
    execution_count: u64,
    metadata: Empty,
    source: &'a str,
    outputs: Vec<CellOutput<'a>>,
}

#[derive(Serialize)]
struct Empty {}

#[derive(Serialize)]
#[serde(tag = "output_type", rename_all = "snake_case")]
enum CellOutput<'a> {
    Stream { name: Stream, text: &'a str },
    DisplayData { data: Bundle<'a>, metadata: Empty },
    ExecuteResult { data: Bundle<'a>, metadata: Empty, execution_count: u64 },
    Error { ename: &'a str, evalue: &'a str, traceback: Vec<&'a str> },
}

type Bundle<'a> = BTreeMap<&'a str, Content<'a>>;

#[derive(Serialize)]
#[serde(untagged)]
enum Content<'a> {
    Text(&'a str),
    Json(&'a RawValue),
}

impl Notebook {
    pub fn new(temp_dir: PathBuf) -> Self {
        Self { temp_dir, cells: 0, file: None, written: 0, unwritten: Vec::new(), lost: None }
    }

    pub fn add(&mut self, source: &str, result: &CellResult) {
        let bytes = self.written + self.unwritten.len();
        if bytes > MAX_BYTES {
            self.give_up(Error::failed(
                Code::ExportFailed,
                "Cannot export a notebook: its cells are past the limit of 384 MiB",
            ));
        }
        if self.lost.is_some() {
            return;
        }
        let text = "[The outputs are left out: the notebook has passed 192 MiB.]\n";
        let outputs = if bytes < OUTPUTS_BYTES {
            outputs_of(result)
        } else {
            vec![CellOutput::Stream { name: Stream::Stderr, text }]
        };
        self.cells += 1;
        let (id, execution_count) = (format!("cell-{}", self.cells), result.execution_count);
        self.unwritten.extend((bytes > 0).then_some(b','));
        let cell = Cell { cell_type: "code", id, execution_count, metadata: Empty {}, source, outputs };
        serde_json::to_writer(&mut self.unwritten, &cell).expect("a cell has only text keys");
        if self.unwritten.len() > MEMORY_BYTES
            && let Err(error) = self.write_out()
        {
            let folder = self.temp_dir.display();
            self.give_up(Error::failed(
                Code::ExportFailed,
                format!("Cannot export a notebook: its cells could not be kept in {folder}: {error}"),
            ));
        }
    }

    fn write_out(&mut self) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            None => self.file.insert(tempfile::tempfile_in(&self.temp_dir)?),
        };
        file.write_all(&self.unwritten)?;
        self.written += std::mem::take(&mut self.unwritten).len();
        Ok(())
    }

    /// Frees the cells. Every later export fails with `reason`.
    pub fn give_up(&mut self, reason: Error) {
        *self = Self { lost: Some(reason), ..Self::new(PathBuf::new()) };
    }

    pub fn to_json(&self) -> Result<String, Error> {
        if let Some(reason) = &self.lost {
            return Err(reason.clone());
        }
        let mut json = HEAD.to_owned();
        if let Some(mut file) = self.file.as_ref() {
            let read = file.rewind().and_then(|()| file.read_to_string(&mut json));
            read.map_err(|error| Error::failed(Code::ExportFailed, format!("Cannot export a notebook: {error}")))?;
        }
        Ok(json + &String::from_utf8_lossy(&self.unwritten) + "]}")
    }
}

fn outputs_of(cell: &CellResult) -> Vec<CellOutput<'_>> {
    let printed = cell.outputs.iter().filter_map(|output| match output {
        Output::Stream { name, text, .. } => Some(CellOutput::Stream { name: *name, text }),
        Output::Display { parts } => Some(CellOutput::DisplayData { data: bundle(parts), metadata: Empty {} }),
        _ => None,
    });
    let value = cell.result.as_ref().map(|text| {
        let mut data = bundle(&cell.result_parts);
        data.insert("text/plain", Content::Text(text));
        CellOutput::ExecuteResult { data, metadata: Empty {}, execution_count: cell.execution_count }
    });
    let error = cell.error.as_ref().map(|error| CellOutput::Error {
        ename: &error.ename,
        evalue: &error.evalue,
        traceback: error.traceback.lines().collect(),
    });
    printed.chain(value).chain(error).collect()
}

fn bundle(parts: &[Part]) -> Bundle<'_> {
    fn content(Part { mime, content, is_json, .. }: &Part) -> Content<'_> {
        // The format allows only text under any other type.
        let may_be_json = mime == "application/json" || (mime.starts_with("application/") && mime.ends_with("+json"));
        let json = (*is_json && may_be_json).then(|| serde_json::from_str(content).ok()).flatten();
        json.map_or(Content::Text(content), Content::Json)
    }
    parts.iter().map(|part| (part.mime.as_str(), content(part))).collect()
}
