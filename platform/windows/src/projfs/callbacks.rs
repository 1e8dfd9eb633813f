//! ProjFS's callbacks, each a translation for one method of the [`Source`](super::Source).
//!
//! ProjFS keeps every pointer that it passes valid until the callback returns; the `unsafe` here
//! rests on that.

use std::ffi::OsString;
use std::io::{self, ErrorKind, Read};
use std::os::windows::ffi::OsStringExt;
use std::os::windows::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::PoisonError;

use windows::Win32::Foundation::{
    E_OUTOFMEMORY, ERROR_ACCESS_DENIED, ERROR_FILE_INVALID, ERROR_FILE_NOT_FOUND,
    ERROR_INSUFFICIENT_BUFFER, ERROR_NOT_SAME_DEVICE, S_OK, STATUS_CANNOT_DELETE,
};
use windows::Win32::Storage::FileSystem::{
    FILE_ATTRIBUTE_ARCHIVE, FILE_ATTRIBUTE_DIRECTORY, FILE_ATTRIBUTE_HIDDEN,
    FILE_ATTRIBUTE_READONLY,
};
use windows::Win32::Storage::ProjectedFileSystem::*;
use windows::core::{GUID, HRESULT, HSTRING, PCWSTR};

use super::{Call, Event, Item, State};

/// A multiple of every sector size, as each piece but a file's last must be.
const PIECE: u32 = 1 << 20;

pub(super) static TABLE: PRJ_CALLBACKS = PRJ_CALLBACKS {
    StartDirectoryEnumerationCallback: Some(start_listing),
    EndDirectoryEnumerationCallback: Some(end_listing),
    GetDirectoryEnumerationCallback: Some(continue_listing),
    GetPlaceholderInfoCallback: Some(placeholder),
    GetFileDataCallback: Some(content),
    QueryFileNameCallback: None,
    NotificationCallback: Some(notification),
    CancelCommandCallback: None,
};

pub(super) fn notifications() -> PRJ_NOTIFY_TYPES {
    PRJ_NOTIFY_FILE_PRE_CONVERT_TO_FULL
        | PRJ_NOTIFY_PRE_DELETE
        | PRJ_NOTIFY_PRE_RENAME
        | PRJ_NOTIFY_PRE_SET_HARDLINK
        | PRJ_NOTIFY_NEW_FILE_CREATED
        | PRJ_NOTIFY_FILE_OVERWRITTEN
        | PRJ_NOTIFY_FILE_RENAMED
        | PRJ_NOTIFY_FILE_HANDLE_CLOSED_FILE_MODIFIED
        | PRJ_NOTIFY_FILE_HANDLE_CLOSED_FILE_DELETED
}

/// A folder that is being enumerated.
pub(super) struct Listing {
    /// In ProjFS's order, since it merges them with what is on disk.
    entries: Vec<(HSTRING, PRJ_FILE_BASIC_INFO)>,
    next: usize,
    /// The pattern of the first request, which holds until the scan restarts.
    pattern: Option<HSTRING>,
}

/// # Safety
/// `text` is null or a terminated string.
unsafe fn wide<'a>(text: PCWSTR) -> &'a [u16] {
    // SAFETY: by the caller's promise.
    if text.is_null() { &[] } else { unsafe { std::slice::from_raw_parts(text.0, text.len()) } }
}

fn path(text: &[u16]) -> PathBuf {
    OsString::from_wide(text).into()
}

/// # Safety
/// `data` is what ProjFS passed to the running callback.
unsafe fn unpack<'a>(data: *const PRJ_CALLBACK_DATA) -> (&'a PRJ_CALLBACK_DATA, &'a State, Call) {
    // SAFETY: by the caller's promise; the context is the `State` that the projection keeps.
    unsafe {
        let data = &*data;
        let call = Call {
            path: path(wide(data.FilePathName)),
            pid: data.TriggeringProcessId,
            image: path(wide(data.TriggeringProcessImageFileName)),
        };
        (data, &*data.InstanceContext.cast(), call)
    }
}

fn code(error: &io::Error) -> HRESULT {
    match error.kind() {
        ErrorKind::NotFound => ERROR_FILE_NOT_FOUND.to_hresult(),
        ErrorKind::PermissionDenied => ERROR_ACCESS_DENIED.to_hresult(),
        ErrorKind::CrossesDevices => ERROR_NOT_SAME_DEVICE.to_hresult(),
        _ => ERROR_FILE_INVALID.to_hresult(),
    }
}

fn answer(result: io::Result<HRESULT>) -> HRESULT {
    result.unwrap_or_else(|error| code(&error))
}

fn basic_info(item: &Item) -> PRJ_FILE_BASIC_INFO {
    let found = &item.metadata;
    let shown = FILE_ATTRIBUTE_DIRECTORY
        | FILE_ATTRIBUTE_READONLY
        | FILE_ATTRIBUTE_HIDDEN
        | FILE_ATTRIBUTE_ARCHIVE;
    PRJ_FILE_BASIC_INFO {
        IsDirectory: found.is_dir().into(),
        FileSize: if found.is_dir() { 0 } else { found.len() as i64 },
        CreationTime: found.creation_time() as i64,
        LastAccessTime: found.last_access_time() as i64,
        LastWriteTime: found.last_write_time() as i64,
        ChangeTime: found.last_write_time() as i64,
        FileAttributes: found.file_attributes() & shown.0,
    }
}

unsafe extern "system" fn start_listing(
    data: *const PRJ_CALLBACK_DATA, id: *const GUID,
) -> HRESULT {
    // SAFETY: these are the callback's arguments.
    let ((_, state, call), id) = unsafe { (unpack(data), (*id).to_u128()) };
    answer(state.source.list(&call).map(|items| {
        let name = |item: &Item| HSTRING::from(item.path.file_name().unwrap_or_default());
        let mut entries: Vec<_> = items.iter().map(|item| (name(item), basic_info(item))).collect();
        entries.sort_by(|(a, _), (b, _)| {
            // SAFETY: both are terminated strings.
            unsafe { (state.library.compare)(PCWSTR(a.as_ptr()), PCWSTR(b.as_ptr())) }.cmp(&0)
        });
        let listing = Listing { entries, next: 0, pattern: None };
        state.listings.lock().unwrap_or_else(PoisonError::into_inner).insert(id, listing);
        S_OK
    }))
}

unsafe extern "system" fn end_listing(data: *const PRJ_CALLBACK_DATA, id: *const GUID) -> HRESULT {
    // SAFETY: these are the callback's arguments.
    let ((_, state, _), id) = unsafe { (unpack(data), (*id).to_u128()) };
    state.listings.lock().unwrap_or_else(PoisonError::into_inner).remove(&id);
    S_OK
}

unsafe extern "system" fn continue_listing(
    data: *const PRJ_CALLBACK_DATA, id: *const GUID, pattern: PCWSTR,
    buffer: PRJ_DIR_ENTRY_BUFFER_HANDLE,
) -> HRESULT {
    // SAFETY: these are the callback's arguments.
    let ((data, state, _), id, pattern) = unsafe { (unpack(data), (*id).to_u128(), wide(pattern)) };
    let mut listings = state.listings.lock().unwrap_or_else(PoisonError::into_inner);
    let Some(listing) = listings.get_mut(&id) else { return ERROR_FILE_INVALID.to_hresult() };
    if data.Flags.0 & PRJ_CB_DATA_FLAG_ENUM_RESTART_SCAN.0 != 0 {
        (listing.next, listing.pattern) = (0, None);
    }
    let pattern = listing.pattern.get_or_insert_with(|| HSTRING::from_wide(pattern));

    let mut any = false;
    for (name, info) in &listing.entries[listing.next..] {
        let name = PCWSTR(name.as_ptr());
        // SAFETY: the strings are terminated, and `buffer` is the callback's.
        unsafe {
            if pattern.is_empty() || (state.library.matches)(name, PCWSTR(pattern.as_ptr())) != 0 {
                match (state.library.fill)(name, info, buffer) {
                    S_OK => any = true,
                    // The entry that did not fit comes first next time.
                    full if any && full == ERROR_INSUFFICIENT_BUFFER.to_hresult() => break,
                    failure => return failure,
                }
            }
        }
        listing.next += 1;
    }
    S_OK
}

/// A placeholder's description, followed by its security descriptor.
#[repr(C)]
struct Placeholder {
    info: PRJ_PLACEHOLDER_INFO,
    descriptor: [u8; 512],
}

unsafe extern "system" fn placeholder(data: *const PRJ_CALLBACK_DATA) -> HRESULT {
    // SAFETY: this is the callback's argument.
    let (data, state, call) = unsafe { unpack(data) };
    answer(state.source.describe(&call).map(|item| {
        let access = &state.access[usize::from(item.is_closed)];
        let offset = std::mem::offset_of!(Placeholder, descriptor);
        let mut whole = Placeholder { info: Default::default(), descriptor: [0; 512] };
        whole.descriptor[..access.len()].copy_from_slice(access);
        whole.info.FileBasicInfo = basic_info(&item);
        whole.info.SecurityInformation.OffsetToSecurityDescriptor = offset as u32;
        whole.info.SecurityInformation.SecurityBufferSize = access.len() as u32;
        let name = HSTRING::from(item.path.as_path());
        // SAFETY: the name is terminated, and the length given lies within `whole`.
        unsafe {
            (state.library.write_placeholder)(
                data.NamespaceVirtualizationContext,
                PCWSTR(name.as_ptr()),
                (&raw const whole).cast(),
                (offset + access.len()) as u32,
            )
        }
    }))
}

unsafe extern "system" fn content(data: *const PRJ_CALLBACK_DATA, start: u64, len: u32) -> HRESULT {
    // SAFETY: this is the callback's argument.
    let (data, state, call) = unsafe { unpack(data) };
    let (library, context) = (&state.library, data.NamespaceVirtualizationContext);
    let size = len.clamp(1, PIECE) as usize;
    // SAFETY: the projection is running.
    let memory = unsafe { (library.allocate)(context, size) }.cast::<u8>();
    if memory.is_null() {
        return E_OUTOFMEMORY;
    }
    // SAFETY: `memory` is `size` bytes that nothing else uses, and they are initialised first.
    let buffer = unsafe {
        memory.write_bytes(0, size);
        std::slice::from_raw_parts_mut(memory, size)
    };
    let sent = state.source.read(&call).and_then(|mut file| {
        io::copy(&mut (&mut file).take(start), &mut io::sink())?;
        for done in (0..len).step_by(size) {
            let piece = &mut buffer[..size.min((len - done) as usize)];
            file.read_exact(piece)?;
            let (at, bytes, count) =
                (start + u64::from(done), piece.as_ptr().cast(), piece.len() as u32);
            // SAFETY: `bytes` is `count` bytes of the aligned buffer.
            unsafe { (library.write_data)(context, &data.DataStreamId, bytes, at, count) }.ok()?;
        }
        Ok(S_OK)
    });
    // SAFETY: `buffer` is not used again.
    unsafe { (library.free)(memory.cast()) };
    answer(sent)
}

unsafe extern "system" fn notification(
    data: *const PRJ_CALLBACK_DATA, is_folder: u8, kind: PRJ_NOTIFICATION, to: PCWSTR,
    _: *mut PRJ_NOTIFICATION_PARAMETERS,
) -> HRESULT {
    // SAFETY: these are the callback's arguments.
    let ((_, state, call), to) = unsafe { (unpack(data), path(wide(to))) };
    let event = match kind {
        PRJ_NOTIFICATION_FILE_PRE_CONVERT_TO_FULL => Event::WillWrite,
        PRJ_NOTIFICATION_PRE_DELETE => Event::WillRemove,
        PRJ_NOTIFICATION_PRE_RENAME => Event::WillRename(to, is_folder != 0),
        PRJ_NOTIFICATION_PRE_SET_HARDLINK => Event::WillLink,
        PRJ_NOTIFICATION_NEW_FILE_CREATED if is_folder != 0 => Event::Written,
        PRJ_NOTIFICATION_NEW_FILE_CREATED | PRJ_NOTIFICATION_FILE_OVERWRITTEN => Event::Opened,
        PRJ_NOTIFICATION_FILE_HANDLE_CLOSED_FILE_MODIFIED => Event::Written,
        PRJ_NOTIFICATION_FILE_HANDLE_CLOSED_FILE_DELETED => Event::Removed,
        PRJ_NOTIFICATION_FILE_RENAMED => Event::Renamed(to),
        _ => return S_OK,
    };
    match state.source.notify(&call, event) {
        Ok(()) => S_OK,
        // No other status is sure to stop a removal.
        Err(_) if kind == PRJ_NOTIFICATION_PRE_DELETE => STATUS_CANNOT_DELETE.to_hresult(),
        Err(error) => code(&error),
    }
}
