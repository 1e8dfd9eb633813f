//! An administrator's settings. A source that exists but cannot be trusted or read is an error.

use std::path::{Path, PathBuf};

use super::{Downloads, Locations, Settings, jsonc, served};
use crate::error::Context;
use crate::policy::Source;
use crate::text::show;
use crate::{Error, Result, os};

/// Every managed source.
pub(super) fn load(at: &Locations, downloads: &mut Downloads) -> Result<Vec<Settings>> {
    let files = system_files(&os::managed_folder().context("cannot find the managed settings")?)?;
    let read = |file: &PathBuf| Settings::parse(&jsonc::read(file)?, file, Source::Managed);
    let mut sources = files.iter().chain(at.managed).map(read).collect::<Result<Vec<_>>>()?;
    let pushed = os::device_settings().context("cannot read the settings of device management")?;
    if let Some((place, text)) = pushed {
        sources.push(Settings::parse(text.as_bytes(), Path::new(place), Source::Managed)?);
    }
    let mut urls: Vec<_> = sources.iter().filter_map(|file| file.server_url.clone()).collect();
    urls.sort_by(|a, b| a.text.cmp(&b.text));
    urls.dedup_by(|a, b| a.text == b.text);
    for url in urls {
        sources.push(served::load(&url, at.dirs, downloads)?);
    }
    Ok(sources)
}

/// The files in the administrator's folder. The folders are checked too: whoever can write one
/// can remove a file from it.
fn system_files(dir: &Path) -> Result<Vec<PathBuf>> {
    if !is_trusted(dir, Kind::Folder)? {
        return Ok(Vec::new());
    }
    let mut files = vec![dir.join("managed-settings.json")];
    let drop_ins = dir.join("managed-settings.d");
    if is_trusted(&drop_ins, Kind::Folder)? {
        let names = drop_ins.read_dir().and_then(|entries| {
            entries.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>()
        });
        let mut names = names.context(format_args!("cannot read {}", show(&drop_ins)))?;
        names.sort_unstable();
        files.extend(names.into_iter().filter(|file| is_drop_in(file)));
    }
    let present = |file: PathBuf| Ok(is_trusted(&file, Kind::File)?.then_some(file));
    files.into_iter().filter_map(|file| present(file).transpose()).collect()
}

/// Editors keep their lock and swap files under hidden names.
fn is_drop_in(file: &Path) -> bool {
    file.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json"))
        && file.file_name().is_some_and(|name| !name.as_encoded_bytes().starts_with(b"."))
}

#[derive(Clone, Copy)]
enum Kind {
    File,
    Folder,
}

/// False if nothing is at `path`, and an error if anyone but the administrator could change it.
fn is_trusted(path: &Path, kind: Kind) -> Result<bool> {
    let Some(found) = jsonc::look(path)? else { return Ok(false) };
    let problem = match kind {
        _ if found.is_symlink() => Some("it is a link; put a copy in its place"),
        Kind::File if !found.is_file() => Some("it is not a regular file"),
        Kind::Folder if !found.is_dir() => Some("it is not a folder"),
        _ => os::exposure(path, &found),
    };
    problem.map_or(Ok(true), |problem| {
        Err(Error::new(format_args!("cannot trust the managed {}: {problem}", show(path))))
    })
}
