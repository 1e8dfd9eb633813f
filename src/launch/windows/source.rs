//! The provider as ProjFS's source, with its refusals logged.

use std::io::{self, ErrorKind, Read};

use vfsbox_windows::projfs::{Call, Event, Item, Source};

use crate::audit::Denial;
use crate::projection::{Entry, Fault, Provider};

pub(super) struct Answers {
    pub provider: Provider,
    pub on_denial: Box<dyn Fn(Denial) + Send + Sync>,
}

impl Answers {
    /// Logs the refusal in `result`, if there is one, as that of `call`'s process.
    pub fn heard<T>(&self, result: Result<T, Fault>, call: Option<&Call>) -> io::Result<T> {
        result.map_err(|Fault { error, denial }| {
            if let Some(mut denial) = denial {
                if let Some(call) = call {
                    denial.pid = call.pid;
                    denial.program =
                        call.image.file_stem().unwrap_or_default().display().to_string();
                }
                (self.on_denial)(*denial);
            }
            error
        })
    }
}

fn item(Entry { path, metadata, is_closed }: Entry) -> Item {
    Item { path, metadata, is_closed }
}

impl Source for Answers {
    fn list(&self, call: &Call) -> io::Result<Vec<Item>> {
        Ok(self.heard(self.provider.list(&call.path), Some(call))?.into_iter().map(item).collect())
    }

    fn describe(&self, call: &Call) -> io::Result<Item> {
        self.heard(self.provider.describe(&call.path), Some(call)).map(item)
    }

    fn read(&self, call: &Call) -> io::Result<Box<dyn Read>> {
        self.heard(self.provider.read(&call.path), Some(call))
    }

    fn notify(&self, call: &Call, event: Event) -> io::Result<()> {
        let (provider, path) = (&self.provider, &call.path);
        let result = match event {
            Event::WillWrite => provider.may_write(path),
            Event::WillRemove => provider.may_remove(path),
            Event::WillRename(to, is_folder) => provider.may_rename(path, &to, is_folder),
            // A second name would be a second file on the host. Tools copy on this error.
            Event::WillLink => Err(ErrorKind::CrossesDevices.into()),
            Event::Opened => provider.touched(path),
            Event::Written => provider.written(path),
            Event::Removed => provider.removed(path),
            Event::Renamed(to) => provider.renamed(path, &to),
        };
        self.heard(result, Some(call))
    }
}
