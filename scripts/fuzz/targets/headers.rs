//! Whatever a kernel or a supervisor puts in a header is read or refused.
#![no_main]

mod mutator;

use bytes::Bytes;
use ipython_provisioner::frame::Frame;
use ipython_provisioner::process::Exit;
use ipython_provisioner::session::FromKernel;
use ipython_provisioner::types::FromSupervisor;

libfuzzer_sys::fuzz_target!(|header: &[u8]| {
    let frame = Frame { header: Bytes::copy_from_slice(header), body: Bytes::new() };
    let (from_kernel, from_supervisor) = (frame.parse::<FromKernel>(), frame.parse::<FromSupervisor>());
    assert!(from_kernel.is_err() || from_supervisor.is_err(), "one header is a message of both");
    if let Ok(FromSupervisor::Exited { status, .. }) = from_supervisor {
        let exit = Exit::from_status(Some(status));
        assert_ne!(exit.code.is_some(), exit.signal.is_some(), "it {}", exit.describe());
    }
});
