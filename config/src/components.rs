//! The lists by which MCA parameters such as `btl` and `pml` choose components.

use std::fmt;

/// A list such as `tcp,self` or `^tcp,ofi`, read exactly as Open MPI reads it. So a name with a stray space, a carriage
/// return or a capital letter matches no component.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ComponentList<'a> {
    /// The list starts with `^`, or is empty, and so admits every component that it does not name.
    pub is_exclusive: bool,
    /// The names as they are written.
    pub names: Vec<&'a str>,
}

impl<'a> ComponentList<'a> {
    /// Reads the value of a framework's parameter.
    pub fn parse(text: &'a str) -> Self {
        let names = text.trim_start_matches('^').split(',').filter(|name| !name.is_empty());
        Self { is_exclusive: text.is_empty() || text.starts_with('^'), names: names.collect() }
    }

    /// Whether the list names `component`, be that to use it or to leave it out.
    pub fn has(&self, component: &str) -> bool {
        self.names.contains(&component)
    }

    /// Whether Open MPI may use `component`.
    pub fn admits(&self, component: &str) -> bool {
        self.has(component) != self.is_exclusive
    }

    /// The list with as little changed as makes it admit `component`, or without `is_admitted` leave it out.
    pub fn with(mut self, component: &'a str, is_admitted: bool) -> Self {
        if self.admits(component) != is_admitted {
            if self.has(component) {
                self.names.retain(|name| *name != component);
                // Open MPI takes an empty list for one that admits all.
                if self.names.is_empty() && !self.is_exclusive {
                    return Self { is_exclusive: true, names: vec![component] };
                }
            } else {
                self.names.push(component);
            }
        }
        self
    }
}

impl fmt::Display for ComponentList<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mark = if self.is_exclusive && !self.names.is_empty() { "^" } else { "" };
        write!(f, "{mark}{}", self.names.join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_counts_only_as_it_is_spelt() {
        for list in ["", "^tcp,rsamsh2", "self,rsamsh", "^rsamsh\r", "^tcp, rsamsh", "^RSAMSH"] {
            assert!(ComponentList::parse(list).admits("rsamsh"), "{list:?}");
        }
        for list in ["^^rsamsh", "self", "self,rsamsh\r", "self, rsamsh"] {
            assert!(!ComponentList::parse(list).admits("rsamsh"), "{list:?}");
        }
    }

    #[test]
    fn a_list_changes_no_more_than_it_must() {
        for (list, admitting, excluding) in [
            ("", "", "^rsamsh"),
            ("^rsamsh", "", "^rsamsh"),
            ("rsamsh", "rsamsh", "^rsamsh"),
            ("^tcp,rsamsh,ofi", "^tcp,ofi", "^tcp,rsamsh,ofi"),
            ("sm,self", "sm,self,rsamsh", "sm,self"),
            ("ucx,rsamsh", "ucx,rsamsh", "ucx"),
        ] {
            let with = |is_admitted| ComponentList::parse(list).with("rsamsh", is_admitted);
            assert_eq!([with(true), with(false)].map(|it| it.to_string()), [admitting, excluding]);
        }
    }
}
