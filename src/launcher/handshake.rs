//! Opens a connection through a launcher. We send one line of code, the remote side prints [`READY_MARK`], we send the
//! prelude, and it answers with its first frame. Any other output until then is a login banner or an error message.

use std::future::{pending, poll_fn};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::maybe_done;
use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::output::Stream;
use crate::process::Channel;
use crate::runtime::clock::timeout;
use crate::sys::{Pipe, Socket};

pub const READY_MARK: &str = "<ipython-provisioner relay>";
const MAX_BANNER_BYTES: usize = 16 << 10;
/// A launcher may close its stdout before it says why.
const STDERR_WAIT: Duration = Duration::from_millis(200);

/// The last bytes that a launcher has printed on stdout and stderr before connecting.
#[derive(Clone, Default)]
pub struct Banner(Arc<Mutex<[Vec<u8>; 2]>>);

impl Banner {
    fn add(&self, stream: Stream, bytes: &[u8]) {
        let text = &mut self.0.lock()[stream as usize];
        text.extend(bytes);
        text.drain(..text.len().saturating_sub(MAX_BANNER_BYTES));
    }

    pub fn take(&self) -> Vec<u8> {
        let [mut stdout, stderr] = std::mem::take(&mut *self.0.lock());
        if stdout.last().is_some_and(|&last| last != b'\n') {
            stdout.push(b'\n');
        }
        [stdout, stderr].concat()
    }
}

pub struct Handshake {
    pub first_line: String,
    pub bundle: Vec<u8>,
    pub banner: Banner,
}

impl Handshake {
    /// Returns `None` if the launcher has failed. What it printed is then in the banner.
    pub async fn connect(self, stdio: Socket, stderr: &mut Pipe) -> Option<Channel> {
        let remote = {
            let mut collecting = pin!(maybe_done(self.collect_stderr(stderr)));
            let collect_for_ever = async {
                collecting.as_mut().await;
                pending().await
            };
            let remote = tokio::select! {
                remote = self.exchange(stdio) => remote,
                never = collect_for_ever => never,
            };
            if remote.is_none() {
                tracing::debug!("a launcher closed its connection before the handshake");
                timeout(STDERR_WAIT, collecting).await;
            }
            remote
        };
        self.banner.add(Stream::Stderr, &stderr.read_waiting());
        remote.inspect(|_| drop(self.banner.take()))
    }

    async fn collect_stderr(&self, stderr: &mut Pipe) {
        while let bytes @ [_, ..] = &poll_fn(|context| stderr.poll_read(context)).await[..] {
            self.banner.add(Stream::Stderr, bytes);
        }
    }

    async fn exchange(&self, mut stdio: Socket) -> Option<Channel> {
        // The write fails if the launcher has exited. Go on to read its output, which says why.
        let _ = stdio.write_all(self.first_line.as_bytes()).await;
        let mut printed = Vec::with_capacity(MAX_BANNER_BYTES);
        while memchr::memmem::find(&printed, READY_MARK.as_bytes()).is_none() {
            printed.drain(..printed.len().saturating_sub(READY_MARK.len()));
            let count = stdio.read_buf(&mut printed).await.ok().filter(|&count| count > 0)?;
            self.banner.add(Stream::Stdout, &printed[printed.len() - count..]);
        }
        self.banner.0.lock()[Stream::Stdout as usize].clear();

        // The remote side reads the prelude through a buffer, which would swallow any frame sent right behind it. So
        // wait for its first frame.
        let mut remote = Channel::new(stdio);
        remote.send_raw(&self.bundle);
        let first_frame = poll_fn(|context| {
            let _ = remote.flush(context);
            remote.poll_next(context)
        });
        matches!(first_frame.await, Some(Ok(_))).then_some(remote)
    }
}
