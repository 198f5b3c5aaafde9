"""The trainers of boosted trees and forests, and the stored form that they share."""
