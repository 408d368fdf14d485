//! Properties of fit.
