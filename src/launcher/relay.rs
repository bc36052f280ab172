//! Carries a kernel's descriptors over a launcher's stdin and stdout. `prelude/relay.py` is the other end.
//!
//! On the host, each descriptor ends in a pipe or socket like a local kernel's, so no other module sees a difference.
//!
//! Invariant: output that the kernel wrote before a frame is in its pipe before that frame is in its socket. So stdout,
//! stderr and the control channel share one queue, or **lane**, and every other descriptor has its own. Each lane has a
//! flow-control window, so one that nobody reads does not block the others.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::{Buf, Bytes};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::{Instant, Interval, MissedTickBehavior, interval_at};

use crate::frame::{Frame, FrameError};
use crate::log::OrWarn;
use crate::process::Channel;
use crate::sys::{Handle, Pipe, Socket};

const STDERR: usize = 2;
const CONTROL: usize = 3;
const SUPERVISOR: usize = 4;
const DESCRIPTORS: usize = 7;
const WINDOW_BYTES: isize = 1 << 20;
/// A remote side that sends more is faulty. A sound one exceeds the window only by what its two output pipes hold.
const MAX_QUEUED_BYTES: usize = 64 << 20;
const READ_BYTES: usize = 64 << 10;
const PING_PERIOD: Duration = Duration::from_secs(5);
const MAX_UNANSWERED_PINGS: u32 = 8;
const SILENT: &str = "Nothing has come through the launcher for 45 s.\n";
const GARBLED: &str = "Something else wrote to the launcher's stdout, which carries the connection.\n";

/// A frame's header is one byte. Without this bit it is a descriptor, and the body is data; an empty body closes the
/// descriptor, or for descriptor 0 is a ping. With this bit it is a lane, and the body is the number of that lane's
/// bytes that the receiver has delivered.
const ACK: u8 = 0x80;

struct Relay<'a> {
    remote: Channel,
    launcher_stderr: Option<&'a mut Pipe>,
    /// The host's end of each descriptor, or `None` once it is closed.
    ends: [Option<Socket>; DESCRIPTORS],
    /// How many more bytes each lane may send.
    credit: [isize; DESCRIPTORS],
    /// How many bytes of each lane have been delivered and not yet acknowledged.
    delivered: [usize; DESCRIPTORS],
    /// The bytes of each lane that wait for room in their descriptor's pipe or socket.
    lanes: [VecDeque<(usize, Bytes)>; DESCRIPTORS],
    queued_bytes: usize,
    is_supervisor_gone: bool,
    pings: Interval,
    unanswered_pings: u32,
    buffer: Box<[u8]>,
}

/// Relays until the connection ends, and then closes `descriptors`, which stand for the kernel's descriptors 1 and up.
pub async fn run(remote: Channel, launcher_stderr: &mut Pipe, descriptors: Vec<Handle>) {
    let mut ends: [Option<Socket>; DESCRIPTORS] = Default::default();
    (ends[1..].iter_mut().zip(descriptors)).for_each(|(end, fd)| *end = Socket::adopt(fd).or_warn("relay a channel"));
    let mut pings = interval_at(Instant::now() + PING_PERIOD, PING_PERIOD);
    pings.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut relay = Relay {
        remote,
        launcher_stderr: Some(launcher_stderr),
        ends,
        credit: [WINDOW_BYTES; DESCRIPTORS],
        delivered: [0; DESCRIPTORS],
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
    /// Ready once the connection has ended and all of the kernel's output has been delivered.
    fn poll(&mut self, context: &mut Context<'_>) -> Poll<()> {
        self.read_remote(context);
        self.read_launcher_stderr(context);
        // Deliver the control lane last. It may hold the close of the supervisor's channel, which must follow that
        // channel's data.
        (CONTROL..DESCRIPTORS).rev().for_each(|lane| self.deliver(lane, context));
        if !self.remote.is_open() {
            return if self.lanes[CONTROL].is_empty() { Poll::Ready(()) } else { Poll::Pending };
        }
        (CONTROL..DESCRIPTORS).for_each(|descriptor| self.forward(descriptor, context));
        // If this is pending, it has registered the waker, and the next poll goes on writing.
        let _ = self.remote.flush(context);
        Poll::Pending
    }

    fn read_remote(&mut self, context: &mut Context<'_>) {
        while let Poll::Ready(Some(next)) = self.remote.poll_next(context) {
            self.unanswered_pings = 0;
            let is_understood =
                next.map_or_else(|error| matches!(error, FrameError::Io(_)), |frame| self.accept(frame));
            if !is_understood {
                self.disconnect(GARBLED);
            }
        }
        while self.remote.is_open() && self.pings.poll_tick(context).is_ready() {
            self.unanswered_pings += 1;
            if self.unanswered_pings > MAX_UNANSWERED_PINGS {
                self.disconnect(SILENT);
            } else {
                self.remote.send(frame(0, ""));
            }
        }
    }

    /// Handles one frame. Returns false if it is not valid in this protocol.
    fn accept(&mut self, Frame { header, body }: Frame) -> bool {
        let &[mark] = &header[..] else { return false };
        match (usize::from(mark & !ACK), mark & ACK != 0, &body[..]) {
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

    fn disconnect(&mut self, why: &'static str) {
        self.remote.close();
        // Once the supervisor is gone, a launcher may print what it likes.
        if !self.is_supervisor_gone {
            tracing::warn!(why = why.trim_end(), "closed the connection through a launcher");
            self.enqueue(STDERR, why.into());
        }
    }

    /// Adds the launcher's own stderr to the kernel's: while there is room, and one last time when the connection has
    /// ended.
    fn read_launcher_stderr(&mut self, context: &mut Context<'_>) {
        let printed = if !self.remote.is_open() {
            self.launcher_stderr.take().map(Pipe::read_waiting)
        } else if self.queued_bytes < WINDOW_BYTES as usize
            && let Some(Poll::Ready(bytes)) = self.launcher_stderr.as_mut().map(|stderr| stderr.poll_read(context))
        {
            context.waker().wake_by_ref();
            Some(bytes)
        } else {
            None
        };
        if let Some(printed) = printed.filter(|printed| !printed.is_empty()) {
            self.enqueue(STDERR, printed.into());
        }
    }

    fn enqueue(&mut self, descriptor: usize, bytes: Bytes) {
        // The host takes the close of the supervisor's channel to mean that all output has arrived, so queue it behind
        // the output.
        let is_last = descriptor == SUPERVISOR && bytes.is_empty();
        self.is_supervisor_gone |= is_last;
        self.queued_bytes += bytes.len() + 1;
        self.lanes[if is_last { CONTROL } else { descriptor.max(CONTROL) }].push_back((descriptor, bytes));
    }

    fn deliver(&mut self, lane: usize, context: &mut Context<'_>) {
        while let Some((descriptor, bytes)) = self.lanes[lane].front_mut() {
            let (descriptor, end) = (*descriptor, &mut self.ends[*descriptor]);
            let written =
                end.as_mut().filter(|_| !bytes.is_empty()).map(|end| Pin::new(end).poll_write(context, bytes));
            let count = match written {
                Some(Poll::Pending) => return,
                Some(Poll::Ready(Ok(count))) => count,
                // Keep stderr open: the launcher itself may still print an error.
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
            self.delivered[lane] += count;
            if self.delivered[lane] > WINDOW_BYTES as usize / 4 {
                let count = std::mem::take(&mut self.delivered[lane]) as u32;
                self.remote.send(frame(lane as u8 | ACK, count.to_le_bytes().to_vec()));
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
            self.remote.send(frame(descriptor as u8, read.filled().to_vec()));
            if read.filled().is_empty() {
                self.ends[descriptor] = None;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Relays for a remote side that answers `answers` pings. Returns how long the connection lasted, and the kernel's
    /// stderr.
    async fn relay_until_silent(answers: usize) -> (Duration, String) {
        let ((near, remote), (mut launcher_stderr, _open)) = (Socket::new().unwrap(), Pipe::new().unwrap());
        let ((_stdout, their_stdout), (mut stderr, their_stderr)) = (Pipe::new().unwrap(), Pipe::new().unwrap());
        let (mut remote, began) = (Channel::new(Socket::adopt(remote).unwrap()), Instant::now());
        let answer = async {
            for _ in 0..answers {
                let ping = poll_fn(|context| remote.poll_next(context)).await;
                remote.send(ping.unwrap().unwrap());
                poll_fn(|context| remote.flush(context)).await;
            }
        };
        tokio::join!(run(Channel::new(near), &mut launcher_stderr, vec![their_stdout, their_stderr]), answer);
        (began.elapsed(), String::from_utf8(stderr.read_waiting()).unwrap())
    }

    #[tokio::test(start_paused = true)]
    async fn silence_ends_the_connection_and_says_so() {
        assert_eq!(relay_until_silent(0).await, (Duration::from_secs(45), SILENT.into()));
    }

    #[tokio::test(start_paused = true)]
    async fn an_idle_connection_lasts_while_its_pings_are_answered() {
        assert!(relay_until_silent(100).await.0 > 100 * PING_PERIOD);
    }
}
