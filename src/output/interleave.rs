//! Lets stdout and stderr take turns only at the end of a line.
//!
//! `print` writes a line in several pieces, and the two pipes are read in any order. So while one stream is within a
//! line, the other's text waits.

use std::mem::take;

use super::Stream;

/// Once this much is waiting, the open line is interrupted. It is most likely a progress bar, which may never end.
const MAX_WAITING_BYTES: usize = 256 << 10;

#[derive(Default)]
pub struct Interleaver {
    /// The stream that is within a line.
    open: Option<Stream>,
    /// The text of the other stream, held back until that line ends.
    waiting: String,
}

impl Interleaver {
    /// Gives `emit` whatever need not wait any longer.
    pub fn write(&mut self, stream: Stream, mut text: &str, emit: &mut impl FnMut(Stream, &str)) {
        if !self.waiting.is_empty()
            && self.open == Some(stream)
            && let Some(newline) = text.find('\n')
        {
            emit(stream, &text[..=newline]);
            self.flush(emit);
            text = &text[newline + 1..];
        }
        if self.open == Some(stream.other()) {
            self.waiting.push_str(text);
            if self.waiting.len() > MAX_WAITING_BYTES {
                self.flush(emit);
            }
        } else if !text.is_empty() {
            emit(stream, text);
            self.open = (!text.ends_with('\n')).then_some(stream);
        }
    }

    /// Ends the wait, as if the open line had ended.
    pub fn flush(&mut self, emit: &mut impl FnMut(Stream, &str)) {
        if let Some(open) = self.open.take() {
            let waiting = take(&mut self.waiting);
            self.write(open.other(), &waiting, emit);
        }
    }

    /// What the stream has written that is not yet emitted.
    pub fn waiting(&self, stream: Stream) -> &str {
        if self.open == Some(stream) { "" } else { &self.waiting }
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_line_is_mixed_and_each_stream_is_whole(writes in vec((0usize..2, "[x\n]{0,6}"), 0..40)) {
            let (mut interleaver, mut merged) = (Interleaver::default(), String::new());
            let (mut written, mut emitted) = (<[String; 2]>::default(), <[String; 2]>::default());
            for (index, text) in writes.into_iter().chain([(0, "\n".into()), (1, "\n".into())]) {
                let text = text.replace('x', ["o", "e"][index]);
                written[index].push_str(&text);
                interleaver.write(Stream::BOTH[index], &text, &mut |stream, text| {
                    merged.push_str(text);
                    emitted[stream as usize].push_str(text);
                });
            }
            prop_assert_eq!(emitted, written);
            prop_assert!(!merged.lines().any(|line| line.contains('o') && line.contains('e')));
        }
    }

    #[test]
    fn a_line_that_never_ends_holds_back_a_bounded_amount() {
        let (mut interleaver, mut emitted) = (Interleaver::default(), 0);
        interleaver.write(Stream::Stderr, "10%", &mut |_, _| {});
        (0..MAX_WAITING_BYTES)
            .for_each(|_| interleaver.write(Stream::Stdout, "a\n", &mut |_, text| emitted += text.len()));
        assert_eq!(emitted, 2 * MAX_WAITING_BYTES);
    }
}
