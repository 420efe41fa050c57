"""A cascade of LogitBoost classifiers on region covariances, adapted to pose and to the lens."""
