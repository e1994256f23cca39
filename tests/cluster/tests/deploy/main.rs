//! The files under `deploy`, against helm, the API server, promtool and Alertmanager.
//! None needs a guest.

mod alerts;
mod install;
mod values;
