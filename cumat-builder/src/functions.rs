//! Users' functions, such as those with `#[map]`, whose launches are safe.
//!
//! Each has kernels named `NAME__STAGE`, and one named `NAME` that is never launched. That one calls the user's
//! code and nothing else, so it shows what the code does. It also has a comment with the function's *stamp*, which
//! the host compares with its own.

use std::collections::BTreeMap;

use crate::{CudaBuilderError, Flaw, Modules};

/// What separates a function's name from that of a stage.
pub(crate) const STAGE: &str = "__";

/// The file that the attributes include.
pub(crate) const INDEX: &str = "functions.rs";

/// Parts of all PTX by which threads meet, share memory or tell themselves apart. In a function, those would
/// disturb the algorithm that calls it.
const COOPERATION: [&str; 13] = [
    "barrier.",
    "bar.",
    "shfl.",
    "vote.",
    "match.",
    "redux.",
    "activemask",
    ".shared",
    "%tid",
    "%ntid",
    "%ctaid",
    "%nctaid",
    "%laneid",
];

/// The stamp of each function, by its name.
#[derive(Clone, Debug, Default)]
pub(crate) struct Functions(BTreeMap<String, String>);

impl Functions {
    /// Those in a crate's whole PTX, which still has its comments.
    pub fn find(ptx: &str) -> Self {
        let stamped = ptx.split(".visible .entry ").skip(1).filter_map(|entry| {
            let stamp = entry.split_once("// stamp ")?.1.lines().next()?;
            Some((entry.split_once('(')?.0.to_owned(), stamp.to_owned()))
        });
        Self(stamped.collect())
    }

    /// Checks and removes the kernels that are never launched.
    pub fn check(&self, modules: &mut Modules) -> Result<(), CudaBuilderError> {
        for (kernel, ptx) in self.0.keys().filter_map(|name| modules.remove_entry(name)) {
            let code = ptx.split_once(".visible .entry ").map_or("", |(_, code)| code);
            if COOPERATION.iter().any(|it| code.contains(it)) {
                return Err(CudaBuilderError::Rejected {
                    kernel,
                    flaw: Flaw::Cooperates,
                    ptx,
                    lines: Vec::new(),
                });
            }
        }
        Ok(())
    }

    /// Whether a kernel is a stage of one.
    pub fn has(&self, kernel: &str) -> bool {
        kernel.rsplit_once(STAGE).is_some_and(|(name, _)| self.0.contains_key(name))
    }

    /// The text of the [`INDEX`], if there are any.
    pub fn index(&self, modules: &Modules) -> Option<String> {
        let mut text = String::from("&[\n");
        for (name, stamp) in &self.0 {
            text += &format!("    (\"{name}\", [{stamp}], &[\n");
            for (_, stage) in
                modules.keys().filter_map(|it| it.rsplit_once(STAGE)).filter(|it| it.0 == name)
            {
                text += &format!(
                    "        (\"{stage}\", ::core::include_str!(\"{name}{STAGE}{stage}.ptx\")),\n"
                );
            }
            text += "    ]),\n";
        }
        (!self.0.is_empty()).then(|| text + "]\n")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn built(code: &str) -> (Functions, Modules) {
        let ptx = format!(
            ".extern .shared .b8 all[];\n.visible .entry f(\n)\n{{\n// stamp 1, 2, 3\n{code}\n}}\n\
             .visible .entry f__map(\n)\n{{\nbarrier.sync 0;\n}}\n.visible .entry f_too__map(\n)\n{{\n}}\n"
        );
        (Functions::find(&ptx), crate::split::split(&ptx, "").unwrap().1)
    }

    #[test]
    fn the_index_has_the_stamp_and_the_stages_of_each_function() {
        let (functions, mut modules) = built("add.f32 %r1, %r2, %r3;");
        functions.check(&mut modules).unwrap();
        assert_eq!(Vec::from_iter(modules.keys().map(|it| functions.has(it))), [true, false]);
        let index = String::from_iter(functions.index(&modules).unwrap().split_whitespace());
        assert_eq!(index, r#"&[("f",[1,2,3],&[("map",::core::include_str!("f__map.ptx")),]),]"#);
    }

    #[test]
    fn a_function_that_meets_other_threads_is_refused() {
        for code in [
            "barrier.sync 0;",
            "shfl.sync.idx.b32 %r1;",
            "st.shared.b32 [%r1];",
            "mov.u32 %r1, %tid.x;",
        ] {
            let (functions, mut modules) = built(code);
            let error = functions.check(&mut modules).unwrap_err().to_string();
            assert!(error.starts_with("f uses `thread`"), "{error}");
        }
    }
}
