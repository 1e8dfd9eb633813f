//! From a command's words to what `CreateProcess` takes.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use vfsbox_windows::KnownFolder;

use crate::error::{Context, Error, Result};
use crate::os::win32;
use crate::resolve::{Resolved, canonical};
use crate::text::show;

/// What can be started without asking the shell's file associations.
const EXTENSIONS: [&str; 4] = [".com", ".exe", ".bat", ".cmd"];

/// The file on the host that `name` stands for. A bare name is not sought in the working directory,
/// where a project could have put it.
pub(super) fn find(resolved: &Resolved, name: &OsStr) -> Option<PathBuf> {
    let path = resolved.env.iter().find(|(name, _)| name.eq_ignore_ascii_case("PATH"));
    let folders = match Path::new(name).components().count() {
        1 => std::env::split_paths(path?.1).filter(|folder| folder.is_absolute()).collect(),
        _ => vec![resolved.cwd.clone()],
    };
    let has_extension = EXTENSIONS.iter().any(|extension| ends_with(name.as_ref(), extension));
    let extensions = if has_extension { &[""][..] } else { &EXTENSIONS };
    let names: Vec<_> =
        extensions.iter().map(|end| [name, end.as_ref()].join(OsStr::new(""))).collect();
    let mut files = folders.iter().flat_map(|folder| names.iter().map(|name| folder.join(name)));
    files.find(|file| file.is_file()).map(|file| canonical(&file))
}

fn ends_with(file: &Path, end: &str) -> bool {
    file.to_string_lossy().to_ascii_lowercase().ends_with(end)
}

/// An executable and its command line.
pub(super) struct Program {
    pub file: PathBuf,
    pub line: String,
    /// The length of the line's first word.
    name_len: usize,
}

impl Program {
    pub fn new(file: &Path, arguments: impl Iterator<Item = OsString>) -> Result<Self> {
        let words = [file.into()].into_iter().chain(arguments).map(OsString::into_string);
        let words = words.collect::<Result<Vec<_>, _>>();
        let words = words
            .map_err(|word| Error::new(format_args!("{} is not valid Unicode", show(&word))))?;
        let words: Vec<_> = words.iter().map(String::as_str).collect();

        let script = match words[1..] {
            // `cmd.exe` takes the rest of its line as it is, and knows no escape for a quote.
            [flag, script] if ends_with(file, r"\cmd.exe") && flag.eq_ignore_ascii_case("/c") => {
                script.into()
            }
            _ if ends_with(file, ".bat") || ends_with(file, ".cmd") => win32::batch_script(&words)
                .map_err(|word| {
                    Error::new(format_args!(
                        "cmd.exe would interpret {} for a batch file",
                        show(word)
                    ))
                })?,
            _ => {
                let (line, name_len) =
                    (win32::command_line(&words), win32::command_line(&words[..1]).len());
                return Ok(Self { file: file.into(), line, name_len });
            }
        };
        let file =
            KnownFolder::Windows.path().context("cannot find cmd.exe")?.join(r"System32\cmd.exe");
        Ok(Self { file, line: win32::shell_line(&script), name_len: "cmd.exe".len() })
    }

    /// The line without the program's name.
    pub fn arguments(&self) -> &str {
        self.line[self.name_len..].trim_start()
    }
}
