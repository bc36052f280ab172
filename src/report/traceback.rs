//! Folds Python's traceback to the exception and the user's own lines.

use std::fmt;

use super::{join, plain};
use crate::output::shortened;
use crate::types::CellError;

const MAX_FRAMES: usize = 9;
const MAX_RELATED: usize = 5;
const MAX_SOURCE_CHARS: usize = 200;
const MAX_RELATED_CHARS: usize = 500;
const CAUSE: &str = "The above exception was the direct cause of the following exception:";
const CONTEXT: &str = "During handling of the above exception, another exception occurred:";
const MEMBER: &str = "in the group";
const LIBRARY_FOLDERS: [&str; 7] = [
    "/site-packages/",
    "/dist-packages/",
    "/lib/python3",
    "/lib64/python3",
    "/Lib/",
    "/ipython-provisioner/layers/",
    "/ipython-provisioner/sandbox/layers/",
];

/// A folded traceback. `Display` gives the heading, the frames and the related exceptions.
pub struct Folded {
    heading: String,
    pub frames: String,
    /// Causes, and the members of a group.
    related: Vec<String>,
}

impl fmt::Display for Folded {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let own = [self.heading.clone(), self.frames.clone()];
        out.write_str(&join(own.into_iter().chain(self.related.iter().cloned())))
    }
}

/// One exception of a traceback.
#[derive(Default)]
struct Raised<'a> {
    frames: Vec<Frame<'a>>,
    message: Vec<&'a str>,
    /// Its relation to the main exception, such as "caused by". Empty for the main one.
    role: &'static str,
}

#[derive(Default)]
struct Frame<'a> {
    file: &'a str,
    line: &'a str,
    function: &'a str,
    source: &'a str,
    column: Option<usize>,
    /// How many repeated or omitted frames follow it.
    more: usize,
}

/// Folds an error from the text of its traceback, which may have been cut.
pub fn fold(error: &CellError) -> Folded {
    let own_heading = format!("{}: {}", error.ename, error.evalue);
    // A message can quote another traceback, which must not be read as part of this one.
    let quoted_from = error.traceback.rfind(&own_heading).filter(|_| error.evalue.contains('\n'));
    let (parsed, quoted) =
        error.traceback.split_at(quoted_from.map_or(error.traceback.len(), |at| at + error.ename.len()));
    let mut all = parse(parsed);
    let mut main = all.iter().rposition(|raised| raised.role.is_empty()).map(|at| all.remove(at)).unwrap_or_default();
    if error.ename == "KernelDied" {
        main.frames.reverse();
    }
    let heading = if main.message.is_empty() { own_heading } else { main.message.join("\n") + quoted };

    // A library often raises the same error again from another place.
    all.retain(|raised| raised.message != main.message || raised.frames.iter().any(Frame::is_users));
    all.sort_by_key(|raised| raised.role == MEMBER);
    let members_from = all.partition_point(|raised| raised.role != MEMBER);
    all[..members_from].reverse();
    let mut related: Vec<_> = all.iter().take(MAX_RELATED).map(Raised::describe).collect();
    related.extend((all.len() > MAX_RELATED).then(|| format!("({} more exceptions)", all.len() - MAX_RELATED)));
    Folded { heading: plain::readable(&heading), frames: describe_frames(&main.frames), related }
}

fn parse(traceback: &str) -> Vec<Raised<'_>> {
    let mut all = vec![Raised::default()];
    let (mut is_in_group, mut is_other_thread) = (false, false);
    for line in traceback.lines() {
        is_in_group |= line.ends_with("+ Exception Group Traceback (most recent call last):");
        let bare = line.trim_start();
        let line = if is_in_group { bare.strip_prefix("| ").or(bare.strip_prefix('|')).unwrap_or(line) } else { line };
        let Some(raised) = all.last_mut() else { break };
        if line == CAUSE || line == CONTEXT {
            // After the line of dashes that closes a group, this sentence refers to the group, not to its last member.
            let is_group = raised.message.is_empty();
            let is_meant = |other: &&mut Raised<'_>| !is_group || (other.role.is_empty() && !other.message.is_empty());
            let role = if line == CAUSE { "caused by" } else { "while handling" };
            let own_role = all.iter_mut().rfind(is_meant).map_or("", |meant| std::mem::replace(&mut meant.role, role));
            all.push(Raised { role: own_role, ..Raised::default() });
        } else if is_in_group && bare.starts_with("+-") {
            let is_last_rule = bare.trim_start_matches(['+', '-']).is_empty();
            all.push(Raised { role: if is_last_rule { "" } else { MEMBER }, ..Raised::default() });
        } else if !raised.message.is_empty() {
            raised.message.push(line);
        } else if line.starts_with("Thread 0x") || line.starts_with("Current thread 0x") {
            is_other_thread = line.starts_with('T');
        } else if let Some(frame) = Frame::parse(line) {
            raised.frames.extend((!is_other_thread).then_some(frame));
        } else if line.starts_with("  ") {
            raised.frames.last_mut().into_iter().for_each(|frame| frame.add(line));
        } else if !(line.is_empty() || line.ends_with("(most recent call last):") || line.starts_with("Fatal Python")) {
            raised.message.push(line);
        }
    }
    for raised in &mut all {
        while raised.message.pop_if(|line| line.is_empty()).is_some() {}
    }
    all.retain(|raised| !raised.message.is_empty());
    all
}

impl Raised<'_> {
    fn describe(&self) -> String {
        let message = shortened(&plain::readable(&self.message.join("\n")), MAX_RELATED_CHARS);
        let frames =
            if self.frames.iter().any(Frame::is_users) { describe_frames(&self.frames) } else { String::new() };
        join([format!("{}: {message}", if self.role.is_empty() { "after" } else { self.role }), frames])
    }
}

impl<'a> Frame<'a> {
    /// The fault handler leaves out the comma before `in`, and a syntax error has no function.
    fn parse(line: &'a str) -> Option<Self> {
        let (file, rest) = line.strip_prefix("  File \"")?.rsplit_once("\", line ")?;
        let (line, function) = rest.split_once(" in ").unwrap_or((rest, ""));
        Some(Self { file, line: line.trim_end_matches(','), function, ..Self::default() })
    }

    fn add(&mut self, line: &'a str) {
        let bare = line.trim();
        if let Some(note) = line.strip_prefix("  [") {
            self.more += note.split(' ').find_map(|word| word.parse::<u32>().ok()).unwrap_or(0) as usize;
        } else if self.source.is_empty() {
            self.source = bare;
        } else if self.function.is_empty() && bare.starts_with('^') {
            self.column = line.find('^').and_then(|at| at.checked_sub(4));
        }
    }

    fn cell(&self) -> Option<&str> {
        self.file.strip_prefix('<')?.strip_suffix('>').filter(|name| name.starts_with("cell "))
    }

    fn is_users(&self) -> bool {
        let is_compiled = [".pyx", ".pxi", ".pxd"].iter().any(|ending| self.file.ends_with(ending));
        let path = self.file.replace(std::path::MAIN_SEPARATOR, "/");
        let is_installed = LIBRARY_FOLDERS.iter().any(|folder| path.contains(folder));
        // A function without a file was generated by a library. A frame with neither is a syntax error in the user's
        // own string.
        let is_generated = self.file.starts_with('<') && !self.function.is_empty();
        self.cell().is_some() || !(is_compiled || is_installed || is_generated)
    }

    fn describe(&self, hidden: usize) -> String {
        let mut text = format!("  {}, line {}", self.cell().unwrap_or(self.file), self.line);
        if !matches!(self.function, "" | "<module>") {
            text += &format!(", in {}", self.function);
        }
        let indent = text.chars().count() + 2;
        if !self.source.is_empty() {
            text += &format!(": {}", shortened(self.source, MAX_SOURCE_CHARS));
        }
        if hidden > 0 {
            text += &format!("   ({hidden} library frame{} hidden)", if hidden == 1 { "" } else { "s" });
        }
        if let Some(column) = self.column.filter(|&column| column < MAX_SOURCE_CHARS) {
            text += &format!("\n{}^", " ".repeat(indent + column));
        }
        if self.more > 0 {
            text += &format!("\n  ({} more frames)", self.more);
        }
        text
    }
}

/// Each of the user's frames, with a count of the library's frames under it.
fn describe_frames(frames: &[Frame<'_>]) -> String {
    let mut runs: Vec<_> = frames.chunk_by(|_, next| !next.is_users()).collect();
    // A thread or a worker starts in a library.
    if runs.len() > 1 && !runs[0][0].is_users() {
        runs.remove(0);
    }
    let count = |frames: &[Frame<'_>]| frames.iter().map(|frame| 1 + frame.more).sum::<usize>();
    let mut lines: Vec<_> = runs.iter().map(|run| run[0].describe(count(&run[1..]))).collect();
    if lines.len() > MAX_FRAMES {
        let middle = 3..lines.len() - (MAX_FRAMES - 4);
        let skipped: usize = runs[middle.clone()].iter().map(|run| count(run)).sum();
        lines.splice(middle, [format!("  ({skipped} more frames)")]);
    }
    lines.join("\n")
}
