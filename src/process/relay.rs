//! Carries a kernel's descriptors over a launcher's stdin and stdout. `prelude/confinement/relay.py` is the other end.
//!
//! Each descriptor ends here in a pipe or socket like a local kernel's, so nothing else knows the difference.
//! Invariant: output that was written before a frame is in its pipe before that frame is in its socket. So the output
//! and the control channel share one **lane**, and each other descriptor has its own. A sender may be only so far ahead
//! in each lane, so that one which is not being read holds up no other.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::os::fd::OwnedFd;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::{Buf, Bytes};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::{Instant, Interval, MissedTickBehavior, interval_at};

use super::channel::Channel;
use crate::frame::{Frame, FrameError};
use crate::sys::{Pipe, Socket};

const STDERR: usize = 2;
const CONTROL: usize = 3;
const SUPERVISOR: usize = 4;
const DESCRIPTORS: usize = 7;
const WINDOW_BYTES: isize = 1 << 20;
/// The far side passes the window by what its two pipes hold when a frame is written.
const MAX_QUEUED_BYTES: usize = 64 << 20;
const READ_BYTES: usize = 64 << 10;
const PING_PERIOD: Duration = Duration::from_secs(5);
const MAX_UNANSWERED_PINGS: u32 = 8;
const SILENT: &str = "Nothing has come through the launcher for 45 s.\n";
const GARBLED: &str = "Something else wrote to the launcher's stdout, which carries the connection.\n";

/// A frame's header is one byte: the descriptor, or with this bit a lane, and the body counts its bytes that were passed
/// on. A frame without a body closes its descriptor, or for descriptor 0 is a sign of life.
const RECEIPT: u8 = 0x80;

struct Relay<'a> {
    far: Channel,
    launcher_stderr: Option<&'a mut Pipe>,
    /// By descriptor. Nothing for one that is closed.
    ends: [Option<Socket>; DESCRIPTORS],
    /// By lane, as are the next two.
    credit: [isize; DESCRIPTORS],
    passed_on: [usize; DESCRIPTORS],
    /// What waits for room, each with its descriptor.
    lanes: [VecDeque<(usize, Bytes)>; DESCRIPTORS],
    queued_bytes: usize,
    is_supervisor_gone: bool,
    pings: Interval,
    unanswered_pings: u32,
    buffer: Box<[u8]>,
}

/// `descriptors` are the child's ends, from its stdout on. They close when the connection does.
pub async fn carry(far: Channel, launcher_stderr: &mut Pipe, descriptors: Vec<OwnedFd>) {
    let mut ends: [Option<Socket>; DESCRIPTORS] = Default::default();
    (ends[1..].iter_mut().zip(descriptors)).for_each(|(end, fd)| *end = Socket::adopt(fd).ok());
    let mut pings = interval_at(Instant::now() + PING_PERIOD, PING_PERIOD);
    pings.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut relay = Relay {
        far,
        launcher_stderr: Some(launcher_stderr),
        ends,
        credit: [WINDOW_BYTES; DESCRIPTORS],
        passed_on: [0; DESCRIPTORS],
        lanes: Default::default(),
        queued_bytes: 0,
        is_supervisor_gone: false,
        pings,
        unanswered_pings: 0,
        buffer: vec![0; READ_BYTES].into(),
    };
    poll_fn(|context| relay.poll(context)).await;
}

fn frame(header: u8, body: impl Into<Bytes>) -> Frame {
    Frame { header: vec![header].into(), body: body.into() }
}

impl Relay<'_> {
    /// Ready once the connection is over, and all that came through it has been passed on.
    fn poll(&mut self, context: &mut Context<'_>) -> Poll<()> {
        self.hear_far_side(context);
        self.hear_launcher(context);
        // The supervisor's first, since the end of its channel waits in the lane of the output.
        (CONTROL..DESCRIPTORS).rev().for_each(|lane| self.pass_on(lane, context));
        if !self.far.is_open() {
            return if self.lanes[CONTROL].is_empty() { Poll::Ready(()) } else { Poll::Pending };
        }
        (CONTROL..DESCRIPTORS).for_each(|descriptor| self.forward(descriptor, context));
        let _ = self.far.flush(context);
        Poll::Pending
    }

    fn hear_far_side(&mut self, context: &mut Context<'_>) {
        while let Poll::Ready(Some(next)) = self.far.poll_next(context) {
            self.unanswered_pings = 0;
            let is_understood =
                next.map_or_else(|error| matches!(error, FrameError::Io(_)), |frame| self.accept(frame));
            if !is_understood {
                self.hang_up(GARBLED);
            }
        }
        while self.far.is_open() && self.pings.poll_tick(context).is_ready() {
            self.unanswered_pings += 1;
            if self.unanswered_pings > MAX_UNANSWERED_PINGS {
                self.hang_up(SILENT);
            } else {
                self.far.send(frame(0, ""));
            }
        }
    }

    /// Says whether the far side of a relay could have sent it.
    fn accept(&mut self, Frame { header, body }: Frame) -> bool {
        let &[mark] = &header[..] else { return false };
        match (usize::from(mark & !RECEIPT), mark & RECEIPT != 0, &body[..]) {
            (0, false, []) => {}
            (lane @ CONTROL..DESCRIPTORS, true, &[a, b, c, d]) => {
                self.credit[lane] = WINDOW_BYTES.min(self.credit[lane] + u32::from_le_bytes([a, b, c, d]) as isize);
            }
            (descriptor @ 1..DESCRIPTORS, false, _) if self.queued_bytes < MAX_QUEUED_BYTES => {
                self.enqueue(descriptor, body);
            }
            _ => return false,
        }
        true
    }

    fn hang_up(&mut self, why: &'static str) {
        self.far.close();
        // Once the supervisor is gone, a launcher may print what it likes.
        if !self.is_supervisor_gone {
            self.enqueue(STDERR, why.into());
        }
    }

    /// Its words join the kernel's stderr, when there is room, and for the last time when the connection is over.
    fn hear_launcher(&mut self, context: &mut Context<'_>) {
        let words = if !self.far.is_open() {
            self.launcher_stderr.take().map(Pipe::read_waiting)
        } else if self.queued_bytes < WINDOW_BYTES as usize
            && let Some(Poll::Ready(bytes)) = self.launcher_stderr.as_mut().map(|stderr| stderr.poll_read(context))
        {
            context.waker().wake_by_ref();
            Some(bytes)
        } else {
            None
        };
        if let Some(words) = words.filter(|words| !words.is_empty()) {
            self.enqueue(STDERR, words.into());
        }
    }

    fn enqueue(&mut self, descriptor: usize, bytes: Bytes) {
        // The end of the supervisor's channel tells that all output is in, so it waits in the lane of the output.
        let is_last = descriptor == SUPERVISOR && bytes.is_empty();
        self.is_supervisor_gone |= is_last;
        self.queued_bytes += bytes.len() + 1;
        self.lanes[if is_last { CONTROL } else { descriptor.max(CONTROL) }].push_back((descriptor, bytes));
    }

    fn pass_on(&mut self, lane: usize, context: &mut Context<'_>) {
        while let Some((descriptor, bytes)) = self.lanes[lane].front_mut() {
            let (descriptor, end) = (*descriptor, &mut self.ends[*descriptor]);
            let written =
                end.as_mut().filter(|_| !bytes.is_empty()).map(|end| Pin::new(end).poll_write(context, bytes));
            let count = match written {
                Some(Poll::Pending) => return,
                Some(Poll::Ready(Ok(count))) => count,
                // The launcher may still have something to say on stderr.
                _ if descriptor == STDERR => bytes.len(),
                _ => {
                    *end = None;
                    bytes.len()
                }
            };
            bytes.advance(count);
            self.queued_bytes -= count + usize::from(bytes.is_empty());
            if bytes.is_empty() {
                self.lanes[lane].pop_front();
            }
            self.passed_on[lane] += count;
            if self.passed_on[lane] > WINDOW_BYTES as usize / 4 {
                let count = std::mem::take(&mut self.passed_on[lane]) as u32;
                self.far.send(frame(lane as u8 | RECEIPT, count.to_le_bytes().to_vec()));
            }
        }
    }

    fn forward(&mut self, descriptor: usize, context: &mut Context<'_>) {
        while let Some(end) = self.ends[descriptor].as_mut().filter(|_| self.credit[descriptor] > 0) {
            let mut read = ReadBuf::new(&mut self.buffer);
            if Pin::new(end).poll_read(context, &mut read).is_pending() {
                return;
            }
            self.credit[descriptor] -= read.filled().len() as isize;
            self.far.send(frame(descriptor as u8, read.filled().to_vec()));
            if read.filled().is_empty() {
                self.ends[descriptor] = None;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Relays for a far side that answers so many pings. Gives how long that lasted, and the kernel's stderr.
    async fn outlast(answers: usize) -> (Duration, String) {
        let ((near, far), (mut launcher_stderr, _open)) = (Socket::new().unwrap(), Pipe::new().unwrap());
        let ((_stdout, their_stdout), (mut stderr, their_stderr)) = (Pipe::new().unwrap(), Pipe::new().unwrap());
        let (mut far, began) = (Channel::new(Socket::adopt(far).unwrap()), Instant::now());
        let answer = async {
            for _ in 0..answers {
                let ping = poll_fn(|context| far.poll_next(context)).await;
                far.send(ping.unwrap().unwrap());
                poll_fn(|context| far.flush(context)).await;
            }
        };
        tokio::join!(carry(Channel::new(near), &mut launcher_stderr, vec![their_stdout, their_stderr]), answer);
        (began.elapsed(), String::from_utf8(stderr.read_waiting()).unwrap())
    }

    #[tokio::test(start_paused = true)]
    async fn silence_ends_the_connection_and_says_so() {
        assert_eq!(outlast(0).await, (Duration::from_secs(45), SILENT.into()));
    }

    #[tokio::test(start_paused = true)]
    async fn an_idle_connection_lasts_while_its_pings_are_answered() {
        assert!(outlast(100).await.0 > 100 * PING_PERIOD);
    }
}
