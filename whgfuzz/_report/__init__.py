"""Terminal, JUnit, JSON and HTML reports."""
