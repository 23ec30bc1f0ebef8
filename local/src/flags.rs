//! Command lines in which a later flag replaces an earlier one.

pub(crate) fn flag(arg: &str) -> Option<&str> {
    arg.strip_prefix("--")?.split('=').next()
}

/// The `defaults` whose flags `overrides` does not repeat, and then the `overrides`.
pub fn overridden(defaults: &[impl AsRef<str>], overrides: &[impl AsRef<str>]) -> Vec<String> {
    let overrides = overrides.iter().map(AsRef::as_ref);
    let mut keep = true;
    let kept = defaults.iter().map(AsRef::as_ref).filter(|arg| {
        // A value shares the fate of the flag before it.
        if let Some(name) = flag(arg) {
            keep = !overrides.clone().any(|other| flag(other) == Some(name));
        }
        keep
    });
    kept.chain(overrides.clone()).map(str::to_owned).collect()
}
