//! Cleans terminal output for a model: removes what costs tokens and carries no information.

/// Without terminal codes, overdrawn text, runs of the same line, or blank lines at either end.
pub fn readable(text: &str) -> String {
    // Line by line, so that a code which is never closed takes no more than its own line with it.
    let strip = |line| anstream::adapter::strip_str(line).to_string();
    let last_drawing = |line: String| line.trim_end_matches('\r').rsplit('\r').next().unwrap_or_default().to_owned();
    let lines: Vec<String> = text.lines().map(strip).map(last_drawing).collect();
    let mut kept = String::new();
    for run in lines.chunk_by(|line, next| line == next) {
        let (line, repeats) = (format!("{}\n", run[0]), run.len() - 1);
        let summary = format!("[previous line repeated {repeats} more times]\n");
        let is_worth_it = repeats > 1 && summary.len() < line.len() * repeats;
        kept += &if is_worth_it { line + &summary } else { line.repeat(run.len()) };
    }
    kept.trim_start_matches('\n').trim_end().into()
}
