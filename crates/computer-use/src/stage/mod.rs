//! What a browser draws outside its pages.

pub(crate) mod dialog;
