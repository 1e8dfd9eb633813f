//! A model of Seatbelt on a volume that folds names, which reads what `sandbox-exec` is given.

use std::collections::HashMap;
use std::path::Path;
use std::rc::Rc;

use regex_lite::Regex;

use crate::policy::fold;
use crate::seatbelt::Profile;

#[derive(Debug)]
enum Form {
    Atom(String),
    List(Vec<Form>),
}

fn parse(text: &mut &str) -> Vec<Form> {
    let mut forms = Vec::new();
    loop {
        *text = text.trim_start().trim_start_matches('#');
        let Some((first, rest)) = text.split_at_checked(1) else { return forms };
        match first {
            ";" => *text = rest.split_once('\n').unwrap().1,
            ")" => {
                *text = rest;
                return forms;
            }
            "(" => {
                *text = rest;
                forms.push(Form::List(parse(text)));
            }
            _ => {
                let atom;
                (atom, *text) = match first {
                    "\"" => rest.split_once('"').unwrap(),
                    _ => text.split_at(text.find([' ', '\n', ')']).unwrap()),
                };
                forms.push(Form::Atom(atom.into()));
            }
        }
    }
}

/// Makes each byte a character, as an engine that knows no UTF-8 sees it.
fn bytewise(text: &str) -> String {
    text.bytes().map(char::from).collect()
}

enum Filter {
    All(Vec<Filter>),
    Any(Vec<Filter>),
    Not(Box<Filter>),
    Literal(String),
    Subpath(String),
    Regex(Regex),
    Type(String),
    Address(String),
    /// About something other than a file or an address.
    Other,
}

impl Filter {
    fn new(form: &[Form], parameters: &HashMap<&str, &str>) -> Self {
        let [Form::Atom(kind), operands @ ..] = form else { panic!("not a filter: {form:?}") };
        let inner = || {
            operands.iter().filter_map(|operand| match operand {
                Form::List(form) => Some(Self::new(form, parameters)),
                Form::Atom(_) => None,
            })
        };
        let value = || match operands.last().unwrap() {
            Form::Atom(value) => value.as_str(),
            Form::List(form) => match &form[..] {
                [Form::Atom(param), Form::Atom(name)] if param == "param" => parameters[&**name],
                _ => panic!("not a value: {form:?}"),
            },
        };
        match (kind.as_str(), operands) {
            ("remote" | "local", [Form::Atom(_), Form::Atom(_)]) => Self::Address(value().into()),
            ("require-all" | "remote" | "local", _) => Self::All(inner().collect()),
            ("require-any", _) => Self::Any(inner().collect()),
            ("require-not", _) => Self::Not(Box::new(inner().next().unwrap())),
            ("literal", _) => Self::Literal(fold(value().as_ref())),
            ("subpath", _) => Self::Subpath(fold(value().as_ref())),
            ("vnode-type", _) => Self::Type(value().into()),
            ("regex", _) => {
                assert!(!value().replace("\\(", "").contains("(?"), "{}", value());
                Self::Regex(Regex::new(&bytewise(value())).unwrap())
            }
            _ => Self::Other,
        }
    }

    fn matches(&self, subject: &str, folded: &str, kind: &str) -> bool {
        let holds = |filter: &Self| filter.matches(subject, folded, kind);
        match self {
            Self::All(filters) => filters.iter().all(holds),
            Self::Any(filters) => filters.iter().any(holds),
            Self::Not(filter) => !holds(filter),
            Self::Literal(path) => folded == path,
            Self::Subpath(path) => Path::new(folded).starts_with(path),
            Self::Regex(regex) => regex.is_match(&bytewise(subject)),
            Self::Type(wanted) => kind == wanted,
            Self::Address(address) if address == "*:*" => !subject.starts_with('/'),
            Self::Address(address) => subject == address,
            Self::Other => false,
        }
    }
}

pub const FILE: &str = "REGULAR-FILE";
pub const FOLDER: &str = "DIRECTORY";

/// Whether it allows, and where.
type Rule = (bool, Rc<Vec<Filter>>);

/// For each operation as it is written, its rules in order.
pub struct Seatbelt(HashMap<String, Vec<Rule>>);

impl Seatbelt {
    pub fn new(profile: &Profile) -> Self {
        let arguments = profile.arguments();
        let mut arguments = arguments.iter().skip(1).map(|argument| argument.to_str().unwrap());
        let mut text = arguments.next().unwrap();
        let parameters = arguments.map(|define| define[2..].split_once('=').unwrap()).collect();

        let mut rules = HashMap::<_, Vec<_>>::new();
        for form in &parse(&mut text)[1..] {
            let Form::List(form) = form else { panic!("not a rule: {form:?}") };
            let [Form::Atom(action), rest @ ..] = &form[..] else { panic!("no action: {form:?}") };
            let filters = rest.iter().filter_map(|form| match form {
                Form::List(form) if !matches!(&form[0], Form::Atom(with) if with == "with") => {
                    Some(Filter::new(form, &parameters))
                }
                _ => None,
            });
            let rule = (action == "allow", Rc::new(filters.collect()));
            for operation in rest {
                if let Form::Atom(operation) = operation {
                    rules.entry(operation.clone()).or_default().push(rule.clone());
                }
            }
        }
        assert!(text.is_empty(), "unbalanced parentheses before {text}");
        Self(rules)
    }

    /// The last matching rule of the operation itself decides, then that of its wildcard.
    pub fn allows(&self, operation: &str, subject: &str, kind: &str) -> bool {
        let folded = fold(subject.as_ref());
        let wildcard = format!("{}*", operation.rsplit_once('-').unwrap().0);
        let rules = [operation, &wildcard, "default"].map(|name| self.0.get(name));
        let mut rules = rules.into_iter().flatten().flat_map(|rules| rules.iter().rev());
        let matches = |filter: &Filter| filter.matches(subject, &folded, kind);
        rules.find(|(_, filters)| filters.is_empty() || filters.iter().any(matches)).unwrap().0
    }

    pub fn reads(&self, path: &str) -> bool {
        self.allows("file-read-data", path, FILE)
    }

    pub fn writes(&self, path: &str) -> bool {
        self.allows("file-write-data", path, FILE)
    }

    pub fn moves_folder(&self, from: &str, to: &str) -> bool {
        self.allows("file-write-unlink", from, FOLDER)
            && self.allows("file-write-create", to, FOLDER)
    }
}
