//! Who this process runs as, who owns a file, and the access list that admits only this user.

use std::fs::File;
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::AsRawHandle;
use std::path::Path;
use std::sync::LazyLock;
use std::{io, ptr};

use windows_sys::Win32::Foundation::LocalFree;
use windows_sys::Win32::Security::Authorization::{
    ConvertSidToStringSidW, ConvertStringSecurityDescriptorToSecurityDescriptorW, GetSecurityInfo, SDDL_REVISION_1,
    SE_FILE_OBJECT,
};
use windows_sys::Win32::Security::{
    GetTokenInformation, OWNER_SECURITY_INFORMATION, PSID, SECURITY_ATTRIBUTES, TOKEN_QUERY, TOKEN_USER, TokenUser,
};
use windows_sys::Win32::Storage::FileSystem::{FILE_FLAG_BACKUP_SEMANTICS, FILE_FLAG_OPEN_REPARSE_POINT, READ_CONTROL};
use windows_sys::Win32::System::Threading::{GetCurrentProcess, OpenProcessToken};

use super::win32::{check, owned, wide};

/// The group that owns whatever an elevated process creates. Its members can take over any file anyway.
const ADMINISTRATORS: &str = "S-1-5-32-544";

static OWN_SID: LazyLock<String> = LazyLock::new(|| own_sid().expect("a process may read its own token"));

/// An account that can own files.
#[derive(Clone, Copy)]
pub struct User([&'static str; 2]);

impl User {
    pub fn current() -> Self {
        Self([&OWN_SID, ADMINISTRATORS])
    }

    #[cfg(test)]
    pub fn other() -> Self {
        Self(["S-1-0-0"; 2])
    }

    /// A link is not followed.
    pub fn owns(self, path: &Path) -> bool {
        owner_of(path).is_ok_and(|owner| self.0.contains(&owner.as_str()))
    }
}

/// A security descriptor that admits this user, the system and administrators. A folder passes it on to its content.
pub struct Private(usize);

impl Private {
    pub fn attributes() -> io::Result<SECURITY_ATTRIBUTES> {
        static DESCRIPTOR: LazyLock<Option<Private>> = LazyLock::new(|| {
            let rules = [OWN_SID.as_str(), "SY", "BA"].map(|who| format!("(A;OICI;FA;;;{who})"));
            let (text, mut descriptor) = (wide(format!("D:P{}", rules.concat())).ok()?, ptr::null_mut());
            let convert = ConvertStringSecurityDescriptorToSecurityDescriptorW;
            // SAFETY: the text ends in a NUL. The descriptor is never freed.
            check(unsafe { convert(text.as_ptr(), SDDL_REVISION_1, &mut descriptor, ptr::null_mut()) }).ok()?;
            Some(Private(descriptor as usize))
        });
        let descriptor = DESCRIPTOR.as_ref().ok_or_else(|| io::Error::other("cannot make an access list"))?;
        let length = size_of::<SECURITY_ATTRIBUTES>() as u32;
        Ok(SECURITY_ATTRIBUTES { nLength: length, lpSecurityDescriptor: descriptor.0 as _, bInheritHandle: 0 })
    }
}

fn own_sid() -> io::Result<String> {
    // Room for the structure and the longest SID, which follows it.
    let (mut token, mut buffer, mut used) = (ptr::null_mut(), [0_usize; 16], 0);
    // SAFETY: the buffer is aligned and as long as we say, and holds the SID that the structure points to.
    unsafe {
        check(OpenProcessToken(GetCurrentProcess(), TOKEN_QUERY, &mut token))?;
        let (token, bytes) = (owned(token)?, size_of_val(&buffer) as u32);
        check(GetTokenInformation(token.as_raw_handle(), TokenUser, buffer.as_mut_ptr().cast(), bytes, &mut used))?;
        sid_text((*buffer.as_ptr().cast::<TOKEN_USER>()).User.Sid)
    }
}

fn owner_of(path: &Path) -> io::Result<String> {
    let flags = FILE_FLAG_BACKUP_SEMANTICS | FILE_FLAG_OPEN_REPARSE_POINT;
    let file = File::options().access_mode(READ_CONTROL).custom_flags(flags).open(path)?;
    let (mut owner, mut descriptor) = (ptr::null_mut(), ptr::null_mut());
    let (no_group, no_list, wanted) = (ptr::null_mut(), ptr::null_mut(), OWNER_SECURITY_INFORMATION);
    // SAFETY: the owner points into the descriptor, which is freed after its last use.
    unsafe {
        let file = file.as_raw_handle();
        match GetSecurityInfo(file, SE_FILE_OBJECT, wanted, &mut owner, no_group, no_list, no_list, &mut descriptor) {
            0 => {
                let text = sid_text(owner);
                LocalFree(descriptor);
                text
            }
            code => Err(io::Error::from_raw_os_error(code as i32)),
        }
    }
}

/// # Safety
///
/// `sid` must be a SID, or null.
unsafe fn sid_text(sid: PSID) -> io::Result<String> {
    let mut units = ptr::null_mut();
    // SAFETY: the system's string ends in a NUL, and is freed after it has been copied.
    unsafe {
        check(ConvertSidToStringSidW(sid, &mut units))?;
        let text: Vec<_> = (0..).map(|index| *units.add(index)).take_while(|&unit| unit != 0).collect();
        LocalFree(units.cast());
        Ok(String::from_utf16_lossy(&text))
    }
}
