//! Security identifiers and access lists.

use std::ffi::c_void;
use std::io;
use std::os::windows::io::{FromRawHandle, OwnedHandle};
use std::path::Path;
use std::ptr::null_mut;

use windows::Win32::Foundation::{GENERIC_ALL, GENERIC_WRITE, HANDLE, HLOCAL, LocalFree};
use windows::Win32::Security::Authorization::{
    ConvertSidToStringSidW, ConvertStringSecurityDescriptorToSecurityDescriptorW,
    ConvertStringSidToSidW, GetNamedSecurityInfoW, SDDL_REVISION_1, SE_FILE_OBJECT,
};
use windows::Win32::Security::{
    ACCESS_ALLOWED_ACE, ACE_HEADER, DACL_SECURITY_INFORMATION, GetAce, GetTokenInformation,
    INHERIT_ONLY_ACE, OWNER_SECURITY_INFORMATION, PSECURITY_DESCRIPTOR, PSID, TOKEN_QUERY,
    TOKEN_USER, TokenUser,
};
use windows::Win32::Storage::FileSystem::{
    DELETE, FILE_APPEND_DATA, FILE_DELETE_CHILD, FILE_WRITE_DATA, WRITE_DAC, WRITE_OWNER,
};
use windows::Win32::System::Threading::{GetCurrentProcess, OpenProcessToken};
use windows::core::{HSTRING, PWSTR};

/// SYSTEM, Administrators and TrustedInstaller.
const ADMINISTRATORS: [&str; 3] =
    ["S-1-5-18", "S-1-5-32-544", "S-1-5-80-956008885-3418522649-1831038044-1853292631-2271478464"];
const ACCESS_ALLOWED: u8 = 0;
const ACCESS_DENIED: u8 = 1;

/// Memory that a call took from `LocalAlloc`.
struct Local(*mut c_void);

impl Drop for Local {
    fn drop(&mut self) {
        // SAFETY: this is its only owner.
        unsafe { LocalFree(Some(HLOCAL(self.0))) };
    }
}

pub(crate) struct Sid(Local);

impl Sid {
    pub fn parse(text: &str) -> io::Result<Self> {
        let mut sid = PSID::default();
        // SAFETY: both arguments outlive the call.
        unsafe { ConvertStringSidToSidW(&HSTRING::from(text), &mut sid) }?;
        Ok(Self(Local(sid.0)))
    }

    pub fn raw(&self) -> PSID {
        PSID(self.0.0)
    }
}

/// # Safety
/// `sid` points to a valid identifier.
pub(crate) unsafe fn sid_text(sid: PSID) -> io::Result<String> {
    let mut text = PWSTR::null();
    // SAFETY: on success `text` is a terminated string, which is read before it is freed.
    unsafe {
        ConvertSidToStringSidW(sid, &mut text)?;
        let _free = Local(text.0.cast());
        Ok(String::from_utf16_lossy(text.as_wide()))
    }
}

/// The identifier of this process's user.
pub(crate) fn current_user() -> io::Result<String> {
    // Room for a `TOKEN_USER` and the longest identifier, which follows it.
    let (mut buffer, mut token, mut len) = ([0usize; 16], HANDLE::default(), 0);
    // SAFETY: the token is ours to close, and the call fills the aligned buffer with a `TOKEN_USER`.
    unsafe {
        OpenProcessToken(GetCurrentProcess(), TOKEN_QUERY, &mut token)?;
        let _close = OwnedHandle::from_raw_handle(token.0);
        let (size, user) = (size_of_val(&buffer) as u32, buffer.as_mut_ptr().cast::<TOKEN_USER>());
        GetTokenInformation(token, TokenUser, Some(user.cast()), size, &mut len)?;
        sid_text((*user).User.Sid)
    }
}

/// The self-relative security descriptor that `sddl` describes.
pub(crate) fn descriptor(sddl: &str) -> io::Result<Vec<u8>> {
    let (mut made, mut len) = (PSECURITY_DESCRIPTOR::default(), 0);
    // SAFETY: on success `made` points to `len` bytes, which are copied before they are freed.
    unsafe {
        ConvertStringSecurityDescriptorToSecurityDescriptorW(
            &HSTRING::from(sddl),
            SDDL_REVISION_1,
            &mut made,
            Some(&mut len),
        )?;
        let _free = Local(made.0);
        Ok(std::slice::from_raw_parts(made.0.cast(), len as usize).to_vec())
    }
}

/// Whether administrators own `path`, and no one else may change it or the names in it.
pub fn is_administrators_only(path: &Path) -> io::Result<bool> {
    let file_rights = FILE_WRITE_DATA | FILE_APPEND_DATA | FILE_DELETE_CHILD;
    let changes =
        (file_rights | DELETE | WRITE_DAC | WRITE_OWNER).0 | GENERIC_WRITE.0 | GENERIC_ALL.0;
    let (mut owner, mut list, mut whole) = (PSID::default(), null_mut(), Default::default());
    // SAFETY: `owner`, `list` and its entries point into `whole`, which is freed last. An entry is
    // read as an allowing one only once its header says that it is.
    unsafe {
        GetNamedSecurityInfoW(
            &HSTRING::from(path),
            SE_FILE_OBJECT,
            OWNER_SECURITY_INFORMATION | DACL_SECURITY_INFORMATION,
            Some(&mut owner),
            None,
            Some(&mut list),
            None,
            &mut whole,
        )
        .ok()?;
        let _free = Local(whole.0);
        let is_administrator = |sid| sid_text(sid).map(|sid| ADMINISTRATORS.contains(&&*sid));
        // With no list, everyone may do anything.
        if owner.is_invalid() || list.is_null() || !is_administrator(owner)? {
            return Ok(false);
        }
        for index in 0..(*list).AceCount {
            let mut entry = null_mut();
            GetAce(list, index.into(), &mut entry)?;
            let header = *entry.cast::<ACE_HEADER>();
            if header.AceType == ACCESS_DENIED
                || u32::from(header.AceFlags) & INHERIT_ONLY_ACE.0 != 0
            {
                continue;
            }
            let entry = entry.cast::<ACCESS_ALLOWED_ACE>();
            if header.AceType != ACCESS_ALLOWED
                || (*entry).Mask & changes != 0
                    && !is_administrator(PSID((&raw mut (*entry).SidStart).cast()))?
            {
                return Ok(false);
            }
        }
    }
    Ok(true)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_users_own_file_is_not_the_administrators_alone() {
        let file = tempfile::NamedTempFile::new().unwrap();
        assert!(!is_administrators_only(file.path()).unwrap());
        assert!(descriptor(&format!("D:(A;;FA;;;{})", current_user().unwrap())).is_ok());
    }
}
