//! The start of a connection through a launcher: we send a line, the far side greets us, we send the prelude, and it
//! answers with its first frame. Whatever else arrives until then is a banner, or says why there is no connection.

use std::future::{pending, poll_fn};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::maybe_done;
use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::channel::Channel;
use crate::output::Stream;
use crate::runtime::clock::timeout;
use crate::sys::{Pipe, Socket};

pub const GREETING: &str = "<ipython-provisioner relay>";
const MAX_BANNER_BYTES: usize = 16 << 10;
/// A launcher may close its stdout before it says why.
const LAST_WORDS_WAIT: Duration = Duration::from_millis(200);

/// The end of what a launcher has printed on each stream, for as long as there is no connection.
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

pub struct Opening {
    pub first_line: String,
    pub bundle: Vec<u8>,
    pub banner: Banner,
}

impl Opening {
    /// Gives nothing if the launcher has failed, and leaves its words in the banner.
    pub async fn connect(self, stdio: Socket, stderr: &mut Pipe) -> Option<Channel> {
        let far = {
            let mut listening = pin!(maybe_done(self.listen(stderr)));
            let listen_for_ever = async {
                listening.as_mut().await;
                pending().await
            };
            let far = tokio::select! {
                far = self.introduce(stdio) => far,
                never = listen_for_ever => never,
            };
            if far.is_none() {
                let _ = timeout(LAST_WORDS_WAIT, listening).await;
            }
            far
        };
        self.banner.add(Stream::Stderr, &stderr.read_waiting());
        far.inspect(|_| drop(self.banner.take()))
    }

    async fn listen(&self, stderr: &mut Pipe) {
        while let bytes @ [_, ..] = &poll_fn(|context| stderr.poll_read(context)).await[..] {
            self.banner.add(Stream::Stderr, bytes);
        }
    }

    async fn introduce(&self, mut stdio: Socket) -> Option<Channel> {
        // A launcher that has failed cannot be written to, and what it printed says why.
        let _ = stdio.write_all(self.first_line.as_bytes()).await;
        let mut printed = Vec::with_capacity(MAX_BANNER_BYTES);
        while memchr::memmem::find(&printed, GREETING.as_bytes()).is_none() {
            printed.drain(..printed.len().saturating_sub(GREETING.len()));
            let count = stdio.read_buf(&mut printed).await.ok().filter(|&count| count > 0)?;
            self.banner.add(Stream::Stdout, &printed[printed.len() - count..]);
        }
        self.banner.0.lock()[Stream::Stdout as usize].clear();

        // The far side reads the prelude through a buffer, which would swallow whatever followed too soon.
        let mut far = Channel::new(stdio);
        far.send_raw(&self.bundle);
        let first_frame = poll_fn(|context| {
            let _ = far.flush(context);
            far.poll_next(context)
        });
        matches!(first_frame.await, Some(Ok(_))).then_some(far)
    }
}
