//! How Win32 reads names and command lines. These rules are text, so they are tested everywhere.

use std::ffi::OsStr;

/// The file that `name` opens: Win32 drops trailing dots and spaces, and a stream is part of its file.
pub fn file_of(name: &str) -> &str {
    name.split(':').next().unwrap_or(name).trim_end_matches(['.', ' '])
}

/// Whether `name` means a file of just that name, and not another file, a stream or a device.
pub fn is_plain(name: &OsStr) -> bool {
    let name = name.to_string_lossy();
    let stem = name.split('.').next().unwrap_or("").trim_end().to_ascii_uppercase();
    let port = stem.strip_prefix("COM").or_else(|| stem.strip_prefix("LPT"));
    let is_device = matches!(&*stem, "CON" | "PRN" | "AUX" | "NUL" | "CONIN$" | "CONOUT$")
        || port.is_some_and(|n| n.chars().count() == 1 && "123456789¹²³".contains(n));
    let is_reserved = |c: char| c < ' ' || r#"<>"/\|?*"#.contains(c);
    !name.is_empty() && file_of(&name) == name && !is_device && !name.contains(is_reserved)
}

/// The usual spelling of a path's prefix: `C:` or `\\server\share`.
pub fn usual_prefix(prefix: &str) -> String {
    let prefix = prefix.replace('/', "\\");
    let device = prefix.strip_prefix(r"\\?\").or_else(|| prefix.strip_prefix(r"\\.\"));
    match device.unwrap_or(&prefix) {
        drive if drive.len() == 2 && drive.ends_with(':') => drive.to_ascii_uppercase(),
        share if device.is_some() && share.starts_with(r"UNC\") => format!(r"\{}", &share[3..]),
        _ => prefix.clone(),
    }
}

/// The form in which NTFS compares names: in upper case, character for character.
pub fn upper(name: &OsStr) -> String {
    let one = |c: char| {
        let mut upper = c.to_uppercase();
        upper.next().filter(|_| upper.next().is_none()).unwrap_or(c)
    };
    name.to_string_lossy().chars().map(one).collect()
}

/// The line from which a program's C runtime reads `words` again.
pub fn command_line(words: &[&str]) -> String {
    let quoted = |word: &&str| {
        if !word.is_empty() && !word.contains([' ', '\t', '\n', '"']) {
            return (*word).to_owned();
        }
        // Backslashes are special only before a quote.
        let doubled = |part: &str| part.to_owned() + &part[part.trim_end_matches('\\').len()..];
        format!("\"{}\"", word.split('"').map(doubled).collect::<Vec<_>>().join("\\\""))
    };
    words.iter().map(quoted).collect::<Vec<_>>().join(" ")
}

/// The line that makes `cmd.exe` run `script` as it is written.
pub fn shell_line(script: &str) -> String {
    format!("cmd.exe /d /v:off /s /c \"{script}\"")
}

/// The script that runs a batch file with `words`, or the word that no quoting keeps from `cmd.exe`.
pub fn batch_script<'w>(words: &[&'w str]) -> Result<String, &'w str> {
    let quoted = |word: &&'w str| match *word {
        word if word.contains(['"', '%', '\r', '\n']) => Err(word),
        word if word.is_empty() || word.contains(|c| " \t&|<>()^,;=".contains(c)) => {
            Ok(format!("\"{word}{}\"", &word[word.trim_end_matches('\\').len()..]))
        }
        word => Ok(word.to_owned()),
    };
    Ok(words.iter().map(quoted).collect::<Result<Vec<_>, _>>()?.join(" "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn other_spellings_of_a_name_are_seen_through() {
        for name in [".env.", ".env . ", ".env::$DATA", ".env:hidden"] {
            assert_eq!(file_of(name), ".env");
            assert!(!is_plain(name.as_ref()), "{name}");
        }
        for name in ["", "..", "nul", "COM1.txt", "lpt² .x", "a\\b", "a*", "a\n"] {
            assert!(!is_plain(name.as_ref()), "{name}");
        }
        for name in [".env", "com", "com12", "console.log", "a b", "GIT~1"] {
            assert!(is_plain(name.as_ref()), "{name}");
        }
        assert_eq!(upper("é/Straße".as_ref()), "É/STRAßE");
    }

    #[test]
    fn a_volume_has_one_prefix() {
        assert_eq!(["c:", r"\\?\c:", "//./C:"].map(usual_prefix), ["C:"; 3]);
        assert_eq!([r"\\?\UNC\host\share", "//host/share"].map(usual_prefix), [r"\\host\share"; 2]);
        assert_eq!(usual_prefix(r"\\.\pipe"), r"\\.\pipe");
    }

    #[test]
    fn arguments_stay_arguments() {
        let line = command_line(&[r"C:\a b\x.exe", "", r"a\b", r#"a\"b"#, r"a b\"]);
        assert_eq!(line, r#""C:\a b\x.exe" "" a\b "a\\\"b" "a b\\""#);
        let script = batch_script(&["npm.cmd", "run", "a&b"]).unwrap();
        assert_eq!(shell_line(&script), r#"cmd.exe /d /v:off /s /c "npm.cmd run "a&b"""#);
        assert_eq!(batch_script(&["npm.cmd", "%PATH%"]), Err("%PATH%"));
        assert_eq!(batch_script(&["npm.cmd", "\"&calc"]), Err("\"&calc"));
    }
}
