//! Facts about the machine and its files.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::windows::ffi::OsStringExt;
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::AsRawHandle;
use std::path::{Path, PathBuf};

use windows::Win32::Foundation::{ERROR_FILE_NOT_FOUND, HANDLE};
use windows::Win32::Storage::FileSystem::{
    FILE_NAME_NORMALIZED, GetFileInformationByHandle, GetFinalPathNameByHandleW,
};
use windows::Win32::System::Com::CoTaskMemFree;
use windows::Win32::UI::Shell::{
    FOLDERID_Profile, FOLDERID_ProgramFiles, FOLDERID_ProgramFilesX86, FOLDERID_Windows,
    KF_FLAG_DONT_VERIFY, SHGetKnownFolderPath,
};
use windows::core::PWSTR;

/// A folder whose place Windows knows, whatever the caller's variables say.
#[derive(Clone, Copy, Debug)]
pub enum KnownFolder {
    /// `%SystemRoot%`.
    Windows,
    /// `%ProgramFiles%`.
    ProgramFiles,
    /// `%ProgramFiles(x86)%`.
    ProgramFilesX86,
    /// `%USERPROFILE%`.
    Profile,
}

impl KnownFolder {
    /// Where it is.
    pub fn path(self) -> io::Result<PathBuf> {
        let id = match self {
            Self::Windows => FOLDERID_Windows,
            Self::ProgramFiles => FOLDERID_ProgramFiles,
            Self::ProgramFilesX86 => FOLDERID_ProgramFilesX86,
            Self::Profile => FOLDERID_Profile,
        };
        // SAFETY: `id` outlives the call, which returns a string from the COM allocator.
        Ok(unsafe { take_path(SHGetKnownFolderPath(&id, KF_FLAG_DONT_VERIFY, None)?) })
    }
}

/// # Safety
/// `path` is a terminated string from the COM allocator, and is not used again.
pub(crate) unsafe fn take_path(path: PWSTR) -> PathBuf {
    // SAFETY: by the caller's promise.
    unsafe {
        let owned = OsString::from_wide(path.as_wide());
        CoTaskMemFree(Some(path.0.cast()));
        owned.into()
    }
}

pub(crate) fn raw(handle: &impl AsRawHandle) -> HANDLE {
    HANDLE(handle.as_raw_handle())
}

/// The path of an open file, with links and short names resolved. It starts with `\\?\`.
pub fn path_of(file: &File) -> io::Result<PathBuf> {
    let mut path = vec![0; 512];
    loop {
        // SAFETY: the handle is open, and the buffer's length goes with it.
        match unsafe { GetFinalPathNameByHandleW(raw(file), &mut path, FILE_NAME_NORMALIZED) }
            as usize
        {
            0 => return Err(io::Error::last_os_error()),
            len if len < path.len() => return Ok(OsString::from_wide(&path[..len]).into()),
            needed => path.resize(needed + 1, 0),
        }
    }
}

/// How many names the file at `path` has.
pub fn link_count(path: &Path) -> io::Result<u32> {
    // Asking for no right succeeds however others have it open.
    let file = File::options().access_mode(0).open(path)?;
    let mut found = Default::default();
    // SAFETY: the handle is open, and `found` has the type that the call fills.
    unsafe { GetFileInformationByHandle(raw(&file), &mut found) }?;
    Ok(found.nNumberOfLinks)
}

/// The text of the value `name` under `key` of `HKEY_LOCAL_MACHINE`, if it is set.
pub fn machine_policy(key: &str, name: &str) -> io::Result<Option<String>> {
    let read = |key: windows_registry::Key| match key.get_type(name)? {
        // Group Policy stores the text of a multi-line box as a list of lines.
        windows_registry::Type::MultiString => Ok(key.get_multi_string(name)?.join("\n")),
        _ => key.get_string(name),
    };
    match windows_registry::LOCAL_MACHINE.open(key).and_then(read) {
        Err(error) if error.code() == ERROR_FILE_NOT_FOUND.to_hresult() => Ok(None),
        text => Ok(Some(text?)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_policy_is_text_or_absent_or_an_error() {
        let key = r"SOFTWARE\Microsoft\Windows NT\CurrentVersion";
        assert!(machine_policy(key, "ProductName").unwrap().unwrap().contains("Windows"));
        assert_eq!(machine_policy(key, "no such value").unwrap(), None);
        assert_eq!(machine_policy(r"SOFTWARE\no such key", "Settings").unwrap(), None);
        assert!(machine_policy(key, "InstallDate").is_err());
    }
}
