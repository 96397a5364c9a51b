"""The report of `babblekit phones`. Its entry point is `page.build_report`."""
