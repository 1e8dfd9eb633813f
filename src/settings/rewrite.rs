//! Changing a JSONC file that a person keeps: whole or not at all, with its comments, order,
//! line ends and encoding as they were.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use encoding_rs::{Encoding, UTF_8, UTF_16BE};
use jsonc_parser::cst::CstRootNode;

use super::jsonc::{self, Document, SYNTAX};
use crate::Result;
use crate::dirs::{self, Dirs};
use crate::error::Context;
use crate::text::show;

/// The content of `file`, which is `bytes`, once `change` has worked on its tree.
pub fn changed(
    bytes: &[u8], file: &Path, change: impl FnOnce(&CstRootNode) -> Result<()>,
) -> Result<Vec<u8>> {
    let document = Document::decode(bytes, file)?;
    let root = CstRootNode::parse(&document.text, &SYNTAX);
    let root = root.map_err(|error| document.syntax_error(&error))?;
    change(&root)?;
    let (encoding, mark) = Encoding::for_bom(bytes).unwrap_or((UTF_8, 0));
    let (mut bytes, text) = (bytes[..mark].to_vec(), root.to_string());
    if encoding == UTF_8 {
        bytes.extend(text.bytes());
    } else {
        let unit = if encoding == UTF_16BE { u16::to_be_bytes } else { u16::to_le_bytes };
        bytes.extend(text.encode_utf16().flat_map(unit));
    }
    Ok(bytes)
}

/// Replaces the content of `file` with what `update` makes of it, and says whether that differs.
/// A missing file is empty. Updates by one user take turns, and a link stays a link.
pub fn update(
    dirs: &Dirs, file: &Path, update: impl FnOnce(&[u8]) -> Result<Vec<u8>>,
) -> Result<bool> {
    // The lock is not on the file, which is replaced, nor beside it, where it would be litter.
    dirs::create_private(&dirs.state)?;
    let lock = dirs.state.join("edit.lock");
    let held = File::create(&lock).and_then(|held| held.lock().map(|()| held));
    let _held = held.context(format_args!("cannot lock {}", show(&lock)))?;

    let old = jsonc::read_if_present(file)?;
    let new = update(old.as_deref().unwrap_or_default())?;
    if new == old.as_deref().unwrap_or_default() {
        return Ok(false);
    }
    let target = if old.is_some() { file.canonicalize() } else { std::path::absolute(file) };
    let target = target.context(format_args!("cannot find {}", show(file)))?;
    replace(&target, &new).map(|()| true)
}

/// Puts a file with this content at an absolute path, with the owner and mode of the one there.
pub(crate) fn replace(target: &Path, content: &[u8]) -> Result<()> {
    let folder = target.parent().unwrap_or(target);
    dirs::create_private(folder)?;
    write(folder, target, content).context(format_args!("cannot write {}", show(target)))
}

fn write(folder: &Path, target: &Path, content: &[u8]) -> io::Result<()> {
    let mut new = tempfile::Builder::new().prefix(".vfsbox-").tempfile_in(folder)?;
    if let Ok(old) = target.metadata() {
        if old.permissions().readonly() {
            return Err(io::Error::other("it is read-only"));
        }
        #[cfg(unix)]
        {
            use std::os::unix::fs::{MetadataExt, fchown};
            fchown(&new, Some(old.uid()), Some(old.gid()))?;
        }
        new.as_file().set_permissions(old.permissions())?;
    }
    new.write_all(content)?;
    new.as_file().sync_all()?;
    new.persist(target)?;
    Ok(())
}
