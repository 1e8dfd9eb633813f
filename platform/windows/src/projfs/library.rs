//! `projectedfslib.dll`, which is there only where ProjFS is enabled. Linking to it would keep the
//! whole program from starting elsewhere.

use std::ffi::c_void;
use std::io;

use windows::Win32::Storage::ProjectedFileSystem::{
    PRJ_CALLBACKS, PRJ_DIR_ENTRY_BUFFER_HANDLE, PRJ_FILE_BASIC_INFO,
    PRJ_NAMESPACE_VIRTUALIZATION_CONTEXT as Context, PRJ_PLACEHOLDER_INFO,
    PRJ_PLACEHOLDER_VERSION_INFO, PRJ_STARTVIRTUALIZING_OPTIONS,
};
use windows::Win32::System::LibraryLoader::{
    GetProcAddress, LOAD_LIBRARY_SEARCH_SYSTEM32, LoadLibraryExW,
};
use windows::core::{GUID, HRESULT, PCSTR, PCWSTR, w};

macro_rules! functions {
    ($($field:ident = $name:ident($($argument:ty),*) $(-> $result:ty)?;)*) => {
        /// The functions of ProjFS.
        #[derive(Clone, Copy)]
        pub struct Library {
            $(pub(super) $field: unsafe extern "system" fn($($argument),*) $(-> $result)?,)*
        }

        impl Library {
            /// Loads them from System32, for good.
            pub fn load() -> io::Result<Self> {
                // SAFETY: the library is the system's, and each type is as projectedfslib.h has it.
                unsafe {
                    let module =
                        LoadLibraryExW(w!("projectedfslib.dll"), None, LOAD_LIBRARY_SEARCH_SYSTEM32)?;
                    Ok(Self {$(
                        $field: std::mem::transmute::<
                            unsafe extern "system" fn() -> isize,
                            unsafe extern "system" fn($($argument),*) $(-> $result)?,
                        >(
                            GetProcAddress(module, PCSTR(concat!(stringify!($name), "\0").as_ptr()))
                                .ok_or_else(io::Error::last_os_error)?,
                        ),
                    )*})
                }
            }
        }
    };
}

functions! {
    mark_root = PrjMarkDirectoryAsPlaceholder(
        PCWSTR, PCWSTR, *const PRJ_PLACEHOLDER_VERSION_INFO, *const GUID
    ) -> HRESULT;
    start = PrjStartVirtualizing(
        PCWSTR, *const PRJ_CALLBACKS, *const c_void, *const PRJ_STARTVIRTUALIZING_OPTIONS, *mut Context
    ) -> HRESULT;
    stop = PrjStopVirtualizing(Context);
    compare = PrjFileNameCompare(PCWSTR, PCWSTR) -> i32;
    matches = PrjFileNameMatch(PCWSTR, PCWSTR) -> u8;
    fill = PrjFillDirEntryBuffer(PCWSTR, *const PRJ_FILE_BASIC_INFO, PRJ_DIR_ENTRY_BUFFER_HANDLE) -> HRESULT;
    write_placeholder = PrjWritePlaceholderInfo(Context, PCWSTR, *const PRJ_PLACEHOLDER_INFO, u32) -> HRESULT;
    write_data = PrjWriteFileData(Context, *const GUID, *const c_void, u64, u32) -> HRESULT;
    allocate = PrjAllocateAlignedBuffer(Context, usize) -> *mut c_void;
    free = PrjFreeAlignedBuffer(*const c_void);
}
