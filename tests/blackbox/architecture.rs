//! The agent's source follows `docs/architecture.md`: imports go one way, and never in a circle.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

use syn::visit::{self, Visit};

/// Each may import only from itself and from those before it.
const FLOW: [&str; 17] = [
    "sample",
    "kinds",
    "runtime",
    "sources",
    "history",
    "pools",
    "detectors",
    "incidents",
    "engine",
    "wording",
    "snapshot",
    "recording",
    "replay",
    "backtest",
    "views",
    "outputs",
    "cli",
];

/// These do no IO and read no clock, so they have no use for `runtime` or `sources`.
const PURE: [&str; 7] =
    ["history", "pools", "detectors", "incidents", "engine", "wording", "snapshot"];

/// Segments from the crate's root.
type Name = Vec<String>;

/// What one file names, its tests apart.
#[derive(Default)]
struct File {
    paths: Vec<Name>,
    reexports: Vec<Name>,
}

impl Visit<'_> for File {
    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        let is_private = matches!(item.vis, syn::Visibility::Inherited);
        let list = if is_private { &mut self.paths } else { &mut self.reexports };
        flatten(&item.tree, Name::new(), list);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        if path.segments.len() > 1 {
            self.paths.push(path.segments.iter().map(|it| it.ident.to_string()).collect());
        }
        visit::visit_path(self, path);
    }

    fn visit_visibility(&mut self, _: &syn::Visibility) {}

    fn visit_item_mod(&mut self, _: &syn::ItemMod) {}
}

fn flatten(tree: &syn::UseTree, prefix: Name, list: &mut Vec<Name>) {
    let with = |ident: &syn::Ident| [&prefix[..], &[ident.to_string()]].concat();
    match tree {
        syn::UseTree::Path(path) => flatten(&path.tree, with(&path.ident), list),
        syn::UseTree::Name(name) => list.push(with(&name.ident)),
        syn::UseTree::Rename(rename) => list.push(with(&rename.ident)),
        syn::UseTree::Glob(_) => list.push(prefix),
        syn::UseTree::Group(group) => {
            group.items.iter().for_each(|it| flatten(it, prefix.clone(), list))
        }
    }
}

fn read(folder: &Path, module: &Name, files: &mut BTreeMap<Name, File>) {
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let stem = path.file_stem().unwrap().to_str().unwrap();
        let child = [&module[..], &[stem.to_owned()]].concat();
        if path.is_dir() {
            read(&path, &child, files);
        } else if path.extension().is_some_and(|it| it == "rs")
            && !["lib", "main", "tests"].contains(&stem)
        {
            let file = files.entry(if stem == "mod" { module.clone() } else { child }).or_default();
            file.visit_file(&syn::parse_file(&fs::read_to_string(&path).unwrap()).unwrap());
        }
    }
}

/// The file that defines what `path` names in the file `from`, if that is in the crate.
fn resolve(files: &BTreeMap<Name, File>, from: &Name, path: &[String]) -> Option<Name> {
    let (mut module, mut rest) = (from.clone(), path);
    while let [segment, after @ ..] = rest {
        let child = [&module[..], std::slice::from_ref(segment)].concat();
        match segment.as_str() {
            "crate" => module.clear(),
            "super" => _ = module.pop(),
            "self" => {}
            _ if files.contains_key(&child) => module = child,
            _ if rest.len() == path.len() => return None,
            _ => {
                let reexport =
                    files.get(&module)?.reexports.iter().find(|it| it.last() == Some(segment));
                return reexport.map_or(Some(module.clone()), |it| resolve(files, &module, it));
            }
        }
        rest = after;
    }
    Some(module)
}

fn imports() -> BTreeMap<Name, BTreeSet<Name>> {
    let mut files = BTreeMap::new();
    read(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), &Name::new(), &mut files);
    let imports = files.iter().map(|(name, file)| {
        let targets = file.paths.iter().filter_map(|path| resolve(&files, name, path));
        (name.clone(), targets.filter(|target| target != name && !target.is_empty()).collect())
    });
    imports.collect()
}

#[test]
fn no_import_goes_against_the_flow() {
    let rank = |name: &Name| {
        FLOW.iter().position(|it| *it == name[0]).unwrap_or_else(|| panic!("{name:?} has no place"))
    };
    let imports = imports();
    assert!(imports.values().flatten().count() > 500, "the imports were not found");
    for (from, targets) in &imports {
        for to in targets {
            let is_impure = PURE.contains(&&*from[0]) && ["runtime", "sources"].contains(&&*to[0]);
            assert!(rank(to) <= rank(from) && !is_impure, "{from:?} imports {to:?}");
        }
    }
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    // A file that imports none of the rest, or that none of the rest imports, is in no circle.
    let mut left = imports();
    loop {
        let (names, imported): (BTreeSet<_>, BTreeSet<_>) =
            (left.keys().cloned().collect(), left.values().flatten().cloned().collect());
        left.retain(|name, targets| {
            targets.retain(|target| names.contains(target));
            !targets.is_empty() && imported.contains(name)
        });
        if left.len() == names.len() {
            break;
        }
    }
    assert!(left.is_empty(), "{left:?}");
}
