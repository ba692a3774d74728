//! Imports between the top-level modules run one way, and one file has the rounding allowances.

use std::fs;
use std::path::{Path, PathBuf};

/// A module may import only from earlier layers.
const LAYERS: &[&[&str]] = &[
    &["error", "numeric"],
    &["runtime"],
    &["simd"],
    &["source"],
    &["model"],
    &["certificate", "flow"],
    &["candidates", "dense", "spatial"],
    &["screening"],
    &["strategy"],
    &["verify"],
    &["network"],
    &["paper", "posterior", "transport"],
    &["api"],
    &["distributed"],
    &["kmeans"],
];

fn get_layer(module: &str) -> Option<usize> {
    LAYERS.iter().position(|layer| layer.contains(&module))
}

fn list_files(path: PathBuf) -> Vec<PathBuf> {
    match fs::read_dir(&path) {
        Ok(entries) => entries.flat_map(|entry| list_files(entry.unwrap().path())).collect(),
        Err(_) => vec![path],
    }
}

/// The text of a file, without its comments and its tests.
fn read_code(path: &Path) -> String {
    let text = fs::read_to_string(path).unwrap();
    let lines = text.lines().take_while(|&line| line != "mod tests {");
    lines.filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join(" ")
}

fn split_identifiers(code: &str) -> impl Iterator<Item = &str> {
    code.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

/// The first segment of each path that starts at the crate root.
fn list_root_names(code: &str) -> Vec<&str> {
    let paths = code.split("crate::").skip(1).flat_map(|rest| match rest.strip_prefix('{') {
        Some(group) => group[..group.find('}').unwrap()].split(',').collect(),
        None => vec![rest],
    });
    paths.filter_map(|path| split_identifiers(path).next()).collect()
}

#[test]
fn no_module_imports_from_its_own_or_a_later_layer() {
    let source_directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let root = read_code(&source_directory.join("lib.rs"));
    let exports = root.split("pub use ").skip(1).map(|rest| &rest[..rest.find(';').unwrap()]);
    let exports: Vec<Vec<_>> = exports.map(|path| split_identifiers(path).collect()).collect();
    let (mut violations, mut import_count) = (Vec::new(), 0);
    for path in list_files(source_directory.clone()) {
        let relative_path = path.strip_prefix(&source_directory).unwrap();
        let module = relative_path.iter().next().unwrap().to_str().unwrap();
        if path.ends_with("tests.rs") || ["lib.rs", "testing.rs"].contains(&module) {
            continue;
        }
        let module = module.trim_end_matches(".rs");
        let layer = get_layer(module).unwrap_or_else(|| panic!("{module} is in no layer"));
        for name in list_root_names(&read_code(&path)) {
            let export = exports.iter().find(|export| export.contains(&name));
            let imported = get_layer(name).map_or_else(|| export.unwrap()[0], |_| name);
            import_count += 1;
            if imported != module && get_layer(imported).unwrap() >= layer {
                violations.push(format!("{} imports {imported}::{name}", relative_path.display()));
            }
        }
    }
    assert!(import_count > 100, "found only {import_count} imports");
    assert!(violations.is_empty(), "{violations:#?}");
}

#[test]
fn only_the_listed_files_use_the_machine_epsilon() {
    const ALLOWED_FILES: &[&str] = &[
        "numeric/rounding.rs",
        // This chooses a code path, and allows no error.
        "certificate/reduced_costs.rs",
        // This has the default precision of the caller's weights.
        "transport/problem.rs",
    ];
    let mut paths = list_files(Path::new(env!("CARGO_MANIFEST_DIR")).join("src"));
    paths.retain(|path| !path.ends_with("tests.rs") && read_code(path).contains("::EPSILON"));
    assert!(paths.iter().any(|path| path.ends_with(ALLOWED_FILES[0])));
    paths.retain(|path| !ALLOWED_FILES.iter().any(|allowed| path.ends_with(allowed)));
    assert!(paths.is_empty(), "define these allowances in numeric/rounding.rs: {paths:#?}");
}
