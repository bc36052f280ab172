//! Carries a kernel's descriptors over a launcher's stdin and stdout. `prelude/confinement/relay.py` is the other end.
//!
//! Each descriptor ends here in a pipe or socket like a local kernel's, so nothing else knows the difference.
//! Invariant: output that was written before a frame is in its pipe before that frame is in its socket. A sender may be
//! only so far ahead on each descriptor, so that one which is not being read holds up no other.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::io;
use std::os::fd::OwnedFd;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::{Buf, Bytes};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio::time::{Interval, MissedTickBehavior, interval};

use super::channel::Channel;
use crate::frame::Frame;
use crate::sys::{Pipe, Socket};

/// What the far side prints before anything of ours. A banner may come first.
pub const GREETING: &str = "<ipython-provisioner relay>";
const STDERR: usize = 2;
const CONTROL: usize = 3;
const WARDEN: usize = 4;
const DESCRIPTORS: usize = 7;
const WINDOW_BYTES: isize = 1 << 20;
/// The far side passes the window by what its two pipes hold when a frame is written.
const MOST_QUEUED_BYTES: usize = 64 << 20;
const READ_BYTES: usize = 64 << 10;
const MOST_BANNER_BYTES: usize = 16 << 10;
const PING_PERIOD: Duration = Duration::from_secs(5);
const MOST_UNANSWERED_PINGS: u32 = 8;

/// A frame's header is one byte: the descriptor, with this bit if its body is a count of bytes that were passed on.
/// A frame without a body closes its descriptor, or for descriptor 0 is a sign of life.
const RECEIPT: u8 = 0x80;

pub struct Connection {
    pub stdio: Socket,
    pub launcher_stderr: Pipe,
    /// The line that the far side reads first, and the prelude that it reads once it has greeted us.
    pub first_line: String,
    pub bundle: Vec<u8>,
}

struct Relay {
    far: Channel,
    launcher_stderr: Pipe,
    /// By descriptor, as are the next two. Nothing for one that is closed.
    ends: [Option<Socket>; DESCRIPTORS],
    credit: [isize; DESCRIPTORS],
    passed_on: [usize; DESCRIPTORS],
    /// What waits for room, by lane, each with its descriptor.
    lanes: [VecDeque<(usize, Bytes)>; DESCRIPTORS],
    queued_bytes: usize,
    /// The far side reads its prelude through a buffer, which would swallow what follows too soon.
    is_listening: bool,
    pings: Interval,
    unanswered_pings: u32,
    buffer: Box<[u8]>,
}

/// `descriptors` are the child's ends, from its stdout on. They close when the connection does.
pub async fn carry(mut connection: Connection, descriptors: Vec<OwnedFd>) {
    let mut ends: [Option<Socket>; DESCRIPTORS] = Default::default();
    (ends[1..].iter_mut().zip(descriptors)).for_each(|(end, fd)| *end = Socket::adopt(fd).ok());
    let mut banner = Vec::new();
    let greeted = greet(&mut connection, &mut banner).await;
    banner.extend(connection.launcher_stderr.read_waiting());
    if greeted.is_err() {
        if let Some(stderr) = &mut ends[STDERR] {
            let _ = stderr.write_all(&banner[banner.len().saturating_sub(MOST_BANNER_BYTES)..]).await;
        }
        return;
    }
    let mut pings = interval(PING_PERIOD);
    pings.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut relay = Relay {
        far: Channel::new(connection.stdio),
        launcher_stderr: connection.launcher_stderr,
        ends,
        credit: [WINDOW_BYTES; DESCRIPTORS],
        passed_on: [0; DESCRIPTORS],
        lanes: Default::default(),
        queued_bytes: 0,
        is_listening: false,
        pings,
        unanswered_pings: 0,
        buffer: vec![0; READ_BYTES].into(),
    };
    relay.far.send_raw(&connection.bundle);
    poll_fn(|context| relay.poll(context)).await;
}

/// `banner` gets the last of what the launcher prints meanwhile.
async fn greet(connection: &mut Connection, banner: &mut Vec<u8>) -> io::Result<()> {
    // A launcher that has failed cannot be written to, and what it printed says why.
    let _ = connection.stdio.write_all(connection.first_line.as_bytes()).await;
    let (mut printed, mut chunk) = (Vec::new(), [0; 4096]);
    while memchr::memmem::find(&printed, GREETING.as_bytes()).is_none() {
        for text in [&mut printed, &mut *banner] {
            text.drain(..text.len().saturating_sub(MOST_BANNER_BYTES));
        }
        tokio::select! {
            bytes = poll_fn(|context| connection.launcher_stderr.poll_read(context)) => banner.extend(bytes),
            count = connection.stdio.read(&mut chunk) => match count {
                Ok(count @ 1..) => printed.extend(&chunk[..count]),
                _ => {
                    banner.splice(..0, printed);
                    return Err(io::ErrorKind::UnexpectedEof.into());
                }
            },
        }
    }
    Ok(())
}

fn frame(header: u8, body: impl Into<Bytes>) -> Frame {
    Frame { header: vec![header].into(), body: body.into() }
}

impl Relay {
    /// Ready once the connection is over, and all that came through it has been passed on.
    fn poll(&mut self, context: &mut Context<'_>) -> Poll<()> {
        let is_connected = self.hear_far_side(context);
        if self.lanes[CONTROL].is_empty() {
            let words = match self.launcher_stderr.poll_read(context) {
                Poll::Ready(bytes) => {
                    context.waker().wake_by_ref();
                    bytes
                }
                Poll::Pending if is_connected => Vec::new(),
                Poll::Pending => self.launcher_stderr.read_waiting(),
            };
            (!words.is_empty()).then(|| self.enqueue(STDERR, words.into()));
        }
        (CONTROL..DESCRIPTORS).for_each(|lane| self.pass_on(lane, context));
        if !is_connected {
            return if self.lanes[CONTROL].is_empty() { Poll::Ready(()) } else { Poll::Pending };
        }
        if self.is_listening {
            (CONTROL..DESCRIPTORS).for_each(|descriptor| self.forward(descriptor, context));
        }
        let _ = self.far.flush(context);
        Poll::Pending
    }

    /// Says whether it is still there.
    fn hear_far_side(&mut self, context: &mut Context<'_>) -> bool {
        while let Poll::Ready(Some(Ok(Frame { header, body }))) = self.far.poll_next(context) {
            (self.is_listening, self.unanswered_pings) = (true, 0);
            match (&header[..], &body[..]) {
                ([0], _) => {}
                (&[mark], &[a, b, c, d]) if mark & RECEIPT != 0 && usize::from(mark ^ RECEIPT) < DESCRIPTORS => {
                    let credit = &mut self.credit[usize::from(mark ^ RECEIPT)];
                    *credit = WINDOW_BYTES.min(*credit + u32::from_le_bytes([a, b, c, d]) as isize);
                }
                (&[descriptor], _)
                    if usize::from(descriptor) < DESCRIPTORS && self.queued_bytes < MOST_QUEUED_BYTES =>
                {
                    self.enqueue(descriptor.into(), body);
                }
                _ => self.far.close(),
            }
        }
        while self.pings.poll_tick(context).is_ready() {
            self.unanswered_pings += 1;
            if self.unanswered_pings > MOST_UNANSWERED_PINGS {
                self.far.close();
            } else if self.is_listening {
                self.far.send(frame(0, ""));
            }
        }
        self.far.is_open()
    }

    fn enqueue(&mut self, descriptor: usize, bytes: Bytes) {
        // The end of the warden's channel tells that all output is in, so it waits in the lane of the output.
        let is_ordered = descriptor <= CONTROL || (descriptor == WARDEN && bytes.is_empty());
        self.queued_bytes += bytes.len() + 1;
        self.lanes[if is_ordered { CONTROL } else { descriptor }].push_back((descriptor, bytes));
    }

    fn pass_on(&mut self, lane: usize, context: &mut Context<'_>) {
        if lane == CONTROL {
            self.pass_on(WARDEN, context);
        }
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
            self.passed_on[descriptor] += count;
            if self.passed_on[descriptor] > WINDOW_BYTES as usize / 4 {
                let count = std::mem::take(&mut self.passed_on[descriptor]) as u32;
                self.far.send(frame(descriptor as u8 | RECEIPT, count.to_le_bytes().to_vec()));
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
