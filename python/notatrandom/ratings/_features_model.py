"""The `fit` of the rating models that use side features."""

from typing import Any, Self

from ._data._training import Training
from ._model import RatingModel, refuse_y


class FeaturesModel(RatingModel):
    """A rating model that also takes side features."""

    def fit(
        self,
        train: Any,
        y: None = None,
        *,
        random_ratings: Any = None,
        withheld: Any = None,
        user_features: Any = None,
        item_features: Any = None,
    ) -> Self:
        """Fit the model.

        Parameters
        ----------
        train, y, random_ratings, withheld
            As in `MultinomialMixture.fit`.
        user_features, item_features : frame or array, optional
            Numbers and categories, which may have gaps. A frame is matched by its column "user"
            or "item", or else by its index. An array has a row for each id, in sorted order.

        Returns
        -------
        self
        """
        refuse_y(y)
        with self._fitting():
            training = Training.gather(train, random_ratings, withheld)
            self._fit_training(training.with_features(user_features, item_features))
        return self
