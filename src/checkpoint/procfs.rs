//! Reads `/proc/self` without allocating.

use core::ffi::CStr;

use crate::system::{self, Errno, Fd, syscall};

/// The path of a descriptor's entry in a folder such as `/proc/self/fd/`.
pub struct EntryPath([u8; 32]);

impl EntryPath {
    pub fn new(folder: &str, fd: Fd) -> Self {
        let (mut path, digits) = ([0; 32], fd.checked_ilog10().unwrap_or(0) + 1);
        path[..folder.len()].copy_from_slice(folder.as_bytes());
        for (place, power) in path[folder.len()..].iter_mut().zip((0..digits).rev()) {
            *place = b'0' + (fd / 10_i32.pow(power) % 10) as u8;
        }
        Self(path)
    }

    pub fn as_c_str(&self) -> &CStr {
        CStr::from_bytes_until_nul(&self.0).unwrap_or_default()
    }
}

/// The number that `text` begins with, after any blanks.
pub fn number(text: &[u8], radix: u32) -> u64 {
    let digits = text.trim_ascii_start().iter().map_while(|&byte| char::from(byte).to_digit(radix));
    digits.fold(0, |sum: u64, digit| sum.wrapping_mul(radix.into()).wrapping_add(digit.into()))
}

/// The number that follows `label` in `line`.
pub fn field(line: &[u8], label: &[u8], radix: u32) -> Option<u64> {
    let at = line.windows(label.len()).position(|window| window == label)?;
    Some(number(&line[at + label.len()..], radix))
}

fn with_open<E: From<Errno>>(path: &CStr, work: impl FnOnce(Fd) -> Result<(), E>) -> Result<(), E> {
    let fd = system::open(path, 0)?;
    let result = work(fd);
    system::close(fd);
    result
}

/// Calls `visit` with each numbered entry of a folder, and with the descriptor that is reading the folder.
pub fn for_each_entry<E: From<Errno>>(path: &CStr, mut visit: impl FnMut(i32, Fd) -> Result<(), E>) -> Result<(), E> {
    const LENGTH: usize = 16;
    const NAME: usize = 19;
    with_open(path, |folder| {
        let mut buffer = [0_u8; 4096];
        while let count @ 1.. = syscall!(GETDENTS64, folder, buffer.as_mut_ptr(), buffer.len())? {
            let mut entries = &buffer[..count];
            while !entries.is_empty() {
                if entries[NAME].is_ascii_digit() {
                    visit(number(&entries[NAME..], 10) as i32, folder)?;
                }
                entries = &entries[u16::from_ne_bytes([entries[LENGTH], entries[LENGTH + 1]]).into()..];
            }
        }
        Ok(())
    })
}

/// No line may be longer than 16 KiB.
pub fn for_each_line<E: From<Errno>>(path: &CStr, mut visit: impl FnMut(&[u8]) -> Result<(), E>) -> Result<(), E> {
    with_open(path, |fd| {
        let (mut buffer, mut held) = ([0_u8; 16 << 10], 0);
        while let count @ 1.. = syscall!(READ, fd, buffer[held..].as_mut_ptr(), buffer.len() - held)? {
            let end = held + count;
            let whole = buffer[..end].iter().rposition(|&byte| byte == b'\n').map_or(0, |last| last + 1);
            buffer[..whole].split(|&byte| byte == b'\n').filter(|line| !line.is_empty()).try_for_each(&mut visit)?;
            buffer.copy_within(whole..end, 0);
            held = end - whole;
        }
        Ok(())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_ends_in_the_descriptors_number() {
        let paths = [0, 9, 1100].map(|fd| EntryPath::new("/proc/self/fd/", fd).as_c_str().to_owned());
        assert_eq!(paths, [c"/proc/self/fd/0", c"/proc/self/fd/9", c"/proc/self/fd/1100"].map(CStr::to_owned));
    }

    #[test]
    fn fields_are_read_from_a_line_of_an_epoll() {
        let line = b"tfd:       15 events:       19 data: ffffffffffffffff  pos:0 ino:61af sdev:7";
        let fields =
            [field(line, b"tfd:", 10), field(line, b"data:", 16), field(line, b"ino:", 16), field(line, b"no!", 10)];
        assert_eq!(fields, [Some(15), Some(u64::MAX), Some(0x61af), None]);
    }
}
