//! AppContainer profiles.

use std::io;
use std::path::PathBuf;

use windows::Win32::Security::FreeSid;
use windows::Win32::Security::Isolation::{
    CreateAppContainerProfile, DeleteAppContainerProfile, GetAppContainerFolderPath,
};
use windows::core::{HSTRING, w};

use crate::security::sid_text;
use crate::system::take_path;

/// An AppContainer's identity and its own folder. The profile lasts until it is deleted.
#[derive(Debug)]
pub struct Container {
    /// Its security identifier, as text.
    pub sid: String,
    /// The one folder that it may write.
    pub folder: PathBuf,
}

impl Container {
    /// Makes a new profile. `name` has up to 64 letters, digits and dots.
    pub fn create(name: &str) -> io::Result<Self> {
        // SAFETY: the strings outlive the calls, and each result is freed as its call documents.
        unsafe {
            let made =
                CreateAppContainerProfile(&HSTRING::from(name), w!("vfsbox"), w!("vfsbox"), None)?;
            let sid = sid_text(made);
            FreeSid(made);
            let sid = sid?;
            let folder = take_path(GetAppContainerFolderPath(&HSTRING::from(&sid))?);
            Ok(Self { sid, folder })
        }
    }

    /// Removes the profile `name` with its folder.
    pub fn delete(name: &str) -> io::Result<()> {
        // SAFETY: the string outlives the call.
        Ok(unsafe { DeleteAppContainerProfile(&HSTRING::from(name)) }?)
    }
}
