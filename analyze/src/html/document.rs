//! The HTML file: the style, the data and the script, under a policy that lets nothing else load.

use std::io::Write;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;
use sha2::{Digest, Sha256};

use super::Page;
use crate::render::printable;

macro_rules! assets {
    ($($name:literal),+) => { concat!($(include_str!(concat!("assets/", $name))),+) };
}

const STYLE: &str = assets!("theme.css", "page.css", "table.css", "charts.css");
/// Each after those that it imports.
const MODULES: &str = assets!(
    "dom.js",
    "format.js",
    "scale.js",
    "report.js",
    "table.js",
    "charts.js",
    "flame.js",
    "canvas.js",
    "steps.js",
    "heatmap.js",
    "lanes.js",
    "timeline.js",
    "overview.js",
    "sections.js",
    "main.js"
);

/// The modules as one, which their one-line imports and their distinct names allow.
fn script() -> String {
    let lines = MODULES.split_inclusive('\n').filter(|line| !line.starts_with("import "));
    lines.map(|line| line.strip_prefix("export ").unwrap_or(line)).collect()
}

/// JSON that cannot end the element that holds it, or open a comment there.
pub fn embedded(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("its keys are strings").replace('<', "\\u003c")
}

fn hash(text: &str) -> String {
    format!("'sha256-{}'", BASE64_STANDARD.encode(Sha256::digest(text)))
}

impl Page {
    pub fn write(&self, out: &mut impl Write) -> Result<()> {
        let script = script();
        let (script_hash, style_hash, data) = (hash(&script), hash(STYLE), embedded(self));
        let item = |finding: &crate::report::Finding| {
            let text = printable(&finding.text).replace('&', "&amp;").replace('<', "&lt;");
            format!("<li>{}: {text}</li>\n", finding.level.name())
        };
        let findings: String = self.findings.iter().map(item).collect();
        Ok(write!(
            out,
            r#"<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; script-src {script_hash}; style-src {style_hash}; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>pmulog report</title>
<style>{STYLE}</style>
</head>
<body>
<noscript><h1>pmulog report</h1><ul>
{findings}</ul><p>Save this file and open it in a browser to see the charts and tables.</p></noscript>
<script type="application/json" id="data">{data}</script>
<script type="module">{script}</script>
</body>
</html>
"#
        )?)
    }
}
