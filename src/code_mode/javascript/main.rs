//! The JavaScript guest: QuickJS, and the few things that `prelude.js` cannot do for itself.

#![cfg(not(test))]

#[path = "../../frame.rs"]
#[expect(dead_code, reason = "headers are made and read in JavaScript")]
mod frame;
mod heap;
mod sys;

use std::cell::RefCell;
use std::fs::File;
use std::io::{Read, Write};
use std::process::exit;
use std::rc::Rc;

use bytes::BytesMut;
use frame::{Frame, FrameCodec};
use rquickjs::context::EvalOptions;
use rquickjs::{CatchResultExt, Context, Ctx, Exception, Function, Object, Result, Runtime, Value, qjs};
use tokio_util::codec::{Decoder, Encoder};

const SCRIPT_STACK_BYTES: usize = 4 << 20;
/// Frames that need no immediate answer are buffered, up to this size.
const UNSENT_BYTES: usize = 64 << 10;

struct Host {
    socket: File,
    received: BytesMut,
    unsent: BytesMut,
}

impl Host {
    /// Returns false if the frame is too large to send.
    fn send(&mut self, frame: Frame, at_once: bool) -> bool {
        let fits = FrameCodec.encode(frame, &mut self.unsent).is_ok();
        if (at_once || self.unsent.len() > UNSENT_BYTES) && self.socket.write_all(&self.unsent.split()).is_err() {
            exit(0);
        }
        fits
    }

    fn receive(&mut self) -> Frame {
        let mut chunk = [0; 16 << 10];
        loop {
            if let Some(frame) = FrameCodec.decode(&mut self.received).expect("the host sends frames") {
                return frame;
            }
            match self.socket.read(&mut chunk) {
                Ok(count @ 1..) => self.received.extend_from_slice(&chunk[..count]),
                _ => exit(0),
            }
        }
    }
}

fn evaluate<'js>(context: Ctx<'js>, source: String, filename: String) -> Result<Value<'js>> {
    if source.contains('\0') {
        return Err(Exception::throw_syntax(&context, "the script has a NUL character; write it as \\0"));
    }
    let mut options = EvalOptions::default();
    (options.strict, options.filename) = (false, Some(filename));
    context.eval_with_options(source, options)
}

fn runtime_of(context: &Ctx<'_>) -> *mut qjs::JSRuntime {
    // SAFETY: the context is alive.
    unsafe { qjs::JS_GetRuntime(context.as_raw().as_ptr()) }
}

/// Limits the heap to `bytes`. `final_frame` is the header that ends the run if the script has no memory left even to
/// throw.
fn limit_memory(context: &Ctx<'_>, socket: &File, bytes: usize, final_frame: String) {
    let mut encoded = BytesMut::new();
    FrameCodec.encode(Frame { header: final_frame.into(), body: "".into() }, &mut encoded).expect("it is short");
    let socket = socket.try_clone().expect("the system gives us a descriptor");
    heap::LIMIT.get_or_init(|| heap::Limit {
        bytes,
        runtime: runtime_of(context).into(),
        socket,
        final_frame: encoded,
    });
}

/// Runs promise jobs until none is left. A job throws only errors that no script can catch.
fn run_jobs(context: Ctx<'_>) -> Result<()> {
    let mut jobs_context = std::ptr::null_mut();
    loop {
        // SAFETY: the context is alive, and this thread has its runtime to itself.
        match unsafe { qjs::JS_ExecutePendingJob(runtime_of(&context), &mut jobs_context) } {
            0 => return Ok(()),
            ..0 => return Err(rquickjs::Error::Exception),
            _ => {}
        }
    }
}

fn serve(context: &Ctx<'_>, socket: File) -> Result<()> {
    let host = Rc::new(RefCell::new(Host { socket, received: BytesMut::new(), unsent: BytesMut::new() }));
    let (sender, limited) = (host.clone(), host.clone());
    let limit_memory = move |context: Ctx<'_>, bytes: f64, final_frame| {
        limit_memory(&context, &limited.borrow().socket, bytes as usize, final_frame)
    };
    let send = move |header: String, body: String, at_once: bool| {
        sender.borrow_mut().send(Frame { header: header.into(), body: body.into() }, at_once)
    };
    let receive = move || {
        let Frame { header, body } = host.borrow_mut().receive();
        Vec::from([header, body].map(|part| String::from_utf8_lossy(&part).into_owned()))
    };
    let native = Object::new(context.clone())?;
    native.set("send", Function::new(context.clone(), send)?)?;
    native.set("receive", Function::new(context.clone(), receive)?)?;
    native.set("evaluate", Function::new(context.clone(), evaluate)?)?;
    native.set("limitMemory", Function::new(context.clone(), limit_memory)?)?;
    native.set("runJobs", Function::new(context.clone(), run_jobs)?)?;
    let prelude = concat!("(native) => {", include_str!("prelude.js"), "}");
    let prelude: Function<'_> = evaluate(context.clone(), prelude.into(), "<prelude>".into())?.get()?;
    prelude.call::<_, ()>((native.clone(),))?;
    let (run, fail): (Function<'_>, Function<'_>) = (native.get("run")?, native.get("fail")?);
    // Neither function returns normally. Errors that no JavaScript can catch, such as a lack of memory, come out of
    // `run`, and `fail` reports them.
    let _ = run.call::<_, ()>(());
    let failed = fail.call((context.catch(),));
    heap::LIMIT.get().map_or(failed, |limit| limit.end_run())
}

fn main() {
    // SAFETY: this is the only call.
    let socket = unsafe { sys::inherited_channel() };
    let run = move || {
        let runtime = Runtime::new_with_alloc(heap::Heap::default()).expect("there is memory for QuickJS");
        runtime.set_max_stack_size(SCRIPT_STACK_BYTES);
        Context::full(&runtime).expect("there is memory for QuickJS").with(|context| {
            serve(&context, socket).catch(&context).unwrap_or_else(|error| eprintln!("{error}"));
        });
        exit(1)
    };
    std::thread::Builder::new().stack_size(4 * SCRIPT_STACK_BYTES).spawn(run).expect("the system gives us a thread");
    // The script runs on the other thread, so that even an endless loop ends when the host says so, or dies.
    sys::wait_for_host_to_end_us();
    exit(0);
}
