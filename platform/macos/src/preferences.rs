//! Preferences that a configuration profile imposes.

use std::io;

use core_foundation::base::{CFType, TCFType};
use core_foundation::string::CFString;
use core_foundation_sys::preferences::{CFPreferencesAppValueIsForced, CFPreferencesCopyAppValue};

/// The string that is forced for `key` in `domain`. What the user has set there does not count.
pub fn forced_preference(domain: &str, key: &str) -> io::Result<Option<String>> {
    let (domain, key) = (CFString::new(domain), CFString::new(key));
    let (domain, key) = (domain.as_concrete_TypeRef(), key.as_concrete_TypeRef());
    // SAFETY: both strings outlive the calls, and a copied value is ours to release.
    let value = unsafe {
        if CFPreferencesAppValueIsForced(key, domain) == 0 {
            return Ok(None);
        }
        let value = CFPreferencesCopyAppValue(key, domain);
        (!value.is_null()).then(|| CFType::wrap_under_create_rule(value))
    };
    let text = value.and_then(CFType::downcast_into::<CFString>);
    text.map(|text| Some(text.to_string())).ok_or_else(|| io::Error::other("it is not a string"))
}
