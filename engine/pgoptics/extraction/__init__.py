"""Extracting clusters from a stored ordering: labels, cluster trees and suggested choices."""
