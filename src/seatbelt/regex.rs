//! Patterns as Seatbelt's regular expressions.
//!
//! Those fold neither case nor Unicode form, as the file system does, and are not known to treat a
//! character of several bytes as one. So each spelling is written out, and only plain groups,
//! alternatives and classes of ASCII are used: `(?:...)` silently never matches.

use std::sync::LazyLock;

use glob::Pattern;
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use crate::policy::{Segment, fold};

/// Every other character that folds to ASCII. To the file system, `hookſ` is `hooks`.
pub(super) const LOOKALIKES: &str = "ßıſ\u{37e}ẞ\u{1fef}\u{212a}ﬀﬁﬂﬃﬄﬅﬆ";
/// The letters of the lookalikes that stand for more than one.
const IN_LIGATURES: [char; 5] = ['f', 'i', 'l', 's', 't'];
/// The spellings of a run of ligatures grow exponentially. A longer run matches anything.
const LONGEST_RUN: usize = 6;

pub(super) const ANY_NAME: &str = "/[^/]+";
pub(super) const ANY_DEPTH: &str = "(/[^/]+)*";
/// Matches a path with a character that is not printable ASCII.
pub(super) const UNUSUAL: &str = "(/[^/]+)*/[^/]*[^ -~]";
const ANY_TEXT: &str = "[^/]*";

/// How an expression may differ from its pattern.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Fit {
    /// Of paths in printable ASCII, it matches no more than the pattern.
    Within,
    /// Of those paths it matches no less, and of others it matches the names that have no wildcard
    /// in the way of a spelling.
    Covers,
    /// It matches no less of any path.
    Loose,
}

/// The expression for `segments`, each with its leading slash.
pub(super) fn of(segments: &[Segment], fit: Fit) -> String {
    let one = |segment: &Segment| match segment {
        Segment::AnyDepth => ANY_DEPTH.to_owned(),
        Segment::Name(name) => format!("/{}", spellings(&fold(name), fit)),
        Segment::Glob(glob) => format!("/{}", wildcards(glob, fit)),
    };
    segments.iter().map(one).collect()
}

fn wildcards(glob: &str, fit: Fit) -> String {
    let mut regex = String::new();
    let mut rest = glob;
    while !rest.is_empty() {
        let (text, after) = rest.split_at(rest.find(['*', '?', '[']).unwrap_or(rest.len()));
        let folded = fold(text.as_ref());
        let mut text = folded.as_str();
        if fit == Fit::Loose {
            // One ligature can stand for both a letter and what the wildcard beside it matches.
            if rest.len() < glob.len() {
                text = text.trim_start_matches(IN_LIGATURES);
            }
            if !after.is_empty() {
                text = text.trim_end_matches(IN_LIGATURES);
            }
        }
        regex += &spellings(text, fit);

        let wildcard;
        (wildcard, rest) = after.split_at(wildcard_length(after));
        match wildcard {
            "" => {}
            _ if wildcard == "*" || fit == Fit::Loose => {
                if !regex.ends_with(ANY_TEXT) {
                    regex += ANY_TEXT;
                }
            }
            "?" => regex += "[^/]",
            class => regex += &ascii_class(class, fit),
        }
    }
    regex
}

/// The length of the wildcard that `glob` starts with. The first member of a class may be `]`.
fn wildcard_length(glob: &str) -> usize {
    let Some(members) = glob.strip_prefix("[!").or_else(|| glob.strip_prefix('[')) else {
        return glob.len().min(1);
    };
    let close = members.char_indices().skip(1).find(|(_, c)| *c == ']');
    close.map_or(glob.len(), |(at, _)| glob.len() - members.len() + at + 1)
}

fn ascii_class(class: &str, fit: Fit) -> String {
    let holds = |class: &str, name: &str| Pattern::new(class).is_ok_and(|c| c.matches(name));
    let folded = fold(class.as_ref());
    let (plain, others): (Vec<char>, Vec<char>) = (' '..='~')
        .filter(|c| {
            let name = c.to_string();
            let exactly = fit != Fit::Within && holds(class, &name);
            *c != '/' && (exactly || holds(&folded, &name.to_lowercase()))
        })
        .partition(char::is_ascii_alphanumeric);
    let mut choices: Vec<_> = others.into_iter().map(escaped).collect();
    if !plain.is_empty() {
        choices.push(format!("[{}]", String::from_iter(plain)));
    }
    // No path has two slashes in a row.
    if choices.is_empty() { "//".to_owned() } else { either(choices) }
}

/// Every way to write the folded `text`.
fn spellings(text: &str, fit: Fit) -> String {
    let text: Vec<char> = text.nfd().collect();
    let variants: &[Variant] = match fit {
        Fit::Within => &[],
        _ if text.iter().all(char::is_ascii) => &OF_ASCII,
        _ => &OF_ANYTHING,
    };
    // The characters that can start at each position, with the position that they lead to.
    let steps_from = |at: usize| {
        let first = variants.partition_point(|(stands_for, _)| stands_for[0] < text[at]);
        (variants[first..].iter().take_while(|(stands_for, _)| stands_for[0] == text[at]))
            .filter(|(stands_for, _)| text[at..].starts_with(stands_for))
            .map(|(stands_for, variant)| (*variant, at + stands_for.len()))
            .collect()
    };
    let steps: Vec<Vec<(char, usize)>> = (0..text.len()).map(steps_from).collect();

    let mut regex = String::new();
    let (mut start, mut end) = (0, 0);
    for at in 0..text.len() {
        end = steps[at].iter().map(|(_, to)| *to).fold(end.max(at + 1), usize::max);
        if end == at + 1 && !text.get(end).is_some_and(|c| is_combining_mark(*c)) {
            // Several accents on one letter can also come in any order.
            let accents = text[start..end].iter().filter(|c| is_combining_mark(**c)).count();
            let too_many = fit != Fit::Within && (end - start > LONGEST_RUN || accents > 1);
            regex += &if too_many { "[^/]+".to_owned() } else { run(&text[..end], &steps, start) };
            start = end;
        }
    }
    regex
}

/// The folded and decomposed text that a character stands for, and that character.
type Variant = (Vec<char>, char);

static OF_ASCII: LazyLock<Vec<Variant>> = LazyLock::new(|| variants(LOOKALIKES.chars()));
// No later plane has a character with another case or form.
static OF_ANYTHING: LazyLock<Vec<Variant>> =
    LazyLock::new(|| variants(('\u{80}'..'\u{30000}').filter(|c| has_other_forms(*c))));

fn variants(characters: impl Iterator<Item = char>) -> Vec<Variant> {
    let variant = |c: char| (fold(c.to_string().as_ref()).nfd().collect(), c);
    let mut variants: Vec<Variant> = characters.map(variant).collect();
    variants.retain(|(stands_for, c)| *stands_for != [*c]);
    variants.sort_unstable();
    variants
}

fn has_other_forms(c: char) -> bool {
    c.to_uppercase().ne([c]) || c.to_lowercase().ne([c]) || [c].into_iter().nfd().ne([c])
}

/// Every way from `at` to the end of `text`.
fn run(text: &[char], steps: &[Vec<(char, usize)>], at: usize) -> String {
    let Some(&c) = text.get(at) else { return String::new() };
    let own = match c.to_ascii_uppercase() {
        upper if upper != c => format!("[{c}{upper}]"),
        _ => escaped(c),
    };
    let (single, longer): (Vec<_>, Vec<_>) = steps[at].iter().partition(|(_, to)| *to == at + 1);
    let single = either([own].into_iter().chain(single.iter().map(|(c, _)| escaped(*c))).collect());
    let longer = longer.into_iter().map(|(c, to)| escaped(c) + &run(text, steps, to));
    either([single + &run(text, steps, at + 1)].into_iter().chain(longer).collect())
}

fn either(mut choices: Vec<String>) -> String {
    if choices.len() == 1 { choices.remove(0) } else { format!("({})", choices.join("|")) }
}

fn escaped(c: char) -> String {
    if r"\.+*?()|[]{}^$".contains(c) { format!("\\{c}") } else { c.to_string() }
}
