//! The stable interface between Outboard and its device plugins.
