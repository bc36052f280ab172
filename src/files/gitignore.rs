//! Which folders the `.gitignore` files of a tree name.

use std::sync::Arc;

/// Those of one file, over those of the folders above it.
pub struct Rules {
    /// How many bytes of a path name the file's own folder.
    prefix: usize,
    /// Each with whether it excludes, rather than includes again.
    globs: Vec<(String, bool)>,
    outer: Option<Arc<Rules>>,
}

impl Rules {
    pub fn new(folder: &str, text: &str, outer: Option<Arc<Self>>) -> Self {
        let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim_end);
        let globs = lines.filter(|line| !line.is_empty() && !line.starts_with('#')).map(|line| {
            let pattern = line.strip_prefix('!').unwrap_or(line).trim_end_matches('/');
            // Git has no alternatives in braces.
            let glob = pattern.trim_start_matches('/').replace('{', "\\{");
            (if pattern.contains('/') { format!("/{glob}") } else { format!("**/{glob}") }, !line.starts_with('!'))
        });
        Self { prefix: folder.len(), globs: globs.collect(), outer }
    }

    /// `folder` must lie under that of these rules.
    pub fn ignore(&self, folder: &str) -> bool {
        let own = format!("/{}", folder[self.prefix..].trim_start_matches('/'));
        match self.globs.iter().rfind(|(glob, _)| fast_glob::glob_match(glob, &own)) {
            Some(&(_, excludes)) => excludes,
            None => self.outer.as_ref().is_some_and(|outer| outer.ignore(folder)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn folders_are_ignored_as_by_git() {
        let text = "\u{feff}build/\r\n# out\r\n/top\r\na/*/c\r\n*.egg-info  \r\n{x,y}\r\ndéjà\r\nlogs/**\r\n";
        let rules = Rules::new("sub", "!build\n/own", Some(Arc::new(Rules::new("", text, None))));
        let outer = rules.outer.as_deref().unwrap();
        for folder in ["build", "a/build", "top", "a/b/c", "src/p.egg-info", "{x,y}", "déjà", "logs/old"] {
            assert!(outer.ignore(folder), "{folder}");
        }
        for folder in ["out", "# out", "a/top", "a/b/b/c", "x", "rebuild", "logs"] {
            assert!(!outer.ignore(folder), "{folder}");
        }
        assert_eq!(
            ["sub/build", "sub/own", "sub/a/own", "sub/déjà"].map(|it| rules.ignore(it)),
            [false, true, false, true]
        );
    }
}
